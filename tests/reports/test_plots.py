import numpy as np
import pytest
from irisfast.reports.plots import BLUE, Plot, Series


@pytest.mark.filterwarnings("error::UserWarning")
def test_plot_zero_curve_on_log_axis_renders_without_warning():
    series = Series("no errors", np.array([0.01, 1]), np.zeros(2), BLUE)
    svg = Plot("det", "FMR", "FNMR", [series], log_x_limits=(0.01, 1), log_y_limits=(0.001, 1)).render_svg()
    assert "10⁻³" in svg
