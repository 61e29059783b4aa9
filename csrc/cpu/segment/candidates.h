// Finds pupil candidates, which are dark discs at any position and radius.
#pragma once

#include "cpu/segment/pyramid.h"

namespace irisfast::segment {

// The range of grey levels in an image, excluding outliers.
struct IntensityRange {
  float dark = 0;
  float bright = 0;

  float range() const { return bright - dark; }
};

struct PupilCandidate {
  ImagePoint centre;
  float radius = 0;
  float score = 0;
};

IntensityRange measure_intensity_range(const Pyramid& pyramid);

// Returns the highest-scoring distinct candidates, in descending order of score.
std::vector<PupilCandidate> find_pupil_candidates(const Pyramid& pyramid, IntensityRange intensity);

}  // namespace irisfast::segment
