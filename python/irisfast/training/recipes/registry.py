"""The table of recipes. It imports nothing, so that `irisfast --help` can read it without loading torch."""

# Each recipe's name, and its "module:class" within this package.
RECIPE_CLASSES = {
    "dcgan": "dcgan:Dcgan",
    "wgan": "wgan:Wgan",
    "rasgan": "rasgan:Rasgan",
    "stylegan3": "stylegan3:Stylegan3",
    "diffusion-stylegan3": "diffusion_stylegan3:DiffusionStylegan3",
    "iwarpgan": "iwarpgan:Iwarpgan",
    "it-diffgan": "it_diffgan:ItDiffgan",
    "citgan": "citgan:Citgan",
    "stargan2": "stargan2:Stargan2",
    "mid-stylegan": "mid_stylegan:MidStylegan",
    "matcher": "matcher:MatcherRecipe",
    "attributes": "attributes:AttributeRecipe",
    "detector": "detector:BackboneDetectorRecipe",
    "rd-pad": "rd_pad:RdPad",
    "bsif": "bsif:Bsif",
    "segmenter": "segmenter:SegmenterRecipe",
}
