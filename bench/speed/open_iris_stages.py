"""Print the milliseconds that open-iris's default stages take to unwrap and encode one segmented eye.

open-iris needs an older NumPy, so `bench.speed.encoding` runs this file with a separate interpreter. It
therefore imports nothing from irisfast or bench.
"""

import argparse
import pydoc
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np

STAGES = ("normalization", "filter_bank", "iris_response_refinement", "encoder")
CONTOUR_POINT_COUNT = 512  # one for each column of open-iris's strip


def build_object(config: Any) -> Any:
    """Instantiate a value of open-iris's pipeline configuration."""
    if isinstance(config, list):
        return [build_object(item) for item in config]
    if isinstance(config, dict) and "class_name" in config:
        constructor: Any = pydoc.locate(config["class_name"])
        return constructor(**{name: build_object(item) for name, item in config["params"].items()})
    return config


def resample_contour(points: np.ndarray) -> np.ndarray:
    positions = np.arange(CONTOUR_POINT_COUNT) * len(points) / CONTOUR_POINT_COUNT
    axes = [np.interp(positions, np.arange(len(points)), axis, period=len(points)) for axis in points.T]
    return np.stack(axes, axis=1).astype(np.float32)


def time_stages(path: Path) -> float:
    """Return the minimum CPU milliseconds over the eyes in `path`."""
    import iris
    import yaml
    from iris.io.dataclasses import EyeOrientation, GeometryPolygons, IRImage, NoiseMask

    config = yaml.safe_load((Path(iris.__file__).parent / "pipelines/confs/pipeline.yaml").read_text())
    nodes = {node["name"]: node["algorithm"] for node in config["pipeline"]}
    unwrap, apply_filters, refine, encode = (build_object(nodes[name]) for name in STAGES)
    seconds = []
    for image, boundaries, mask in zip(*np.load(path).values(), strict=True):
        pupil, limbus = map(resample_contour, boundaries)
        inputs = (
            IRImage(img_data=image, eye_side="left"),
            NoiseMask(mask=~mask),
            GeometryPolygons(pupil_array=pupil, iris_array=limbus, eyeball_array=limbus),
            EyeOrientation(angle=0),
        )
        start_time = time.process_time()
        encode(refine(apply_filters(unwrap(*inputs))))
        seconds.append(time.process_time() - start_time)
    return 1000 * min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "arrays", type=Path, help="an .npz file of images, boundaries and masks, in that order"
    )
    options = parser.parse_args()
    cv2.setNumThreads(1)
    print(time_stages(options.arrays))


if __name__ == "__main__":
    main()
