import irisfast
import pytest
from irisfast.runtime import resources
from support.seeded_inputs import make_random_gallery

# The parent cgroup has the lower limits, as a SLURM job has relative to its steps.
CGROUP_FILES = {
    "version 2": {
        "self": "0::/job/step\n",
        "job/memory.max": "40000000\n",
        "job/step/memory.max": "max\n",
        "job/cpu.max": "150000 100000\n",
        "job/step/cpu.max": "max 100000\n",
    },
    "version 1": {
        "self": "4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/\n",
        "memory/job/memory.limit_in_bytes": "40000000\n",
        "memory/job/step/memory.limit_in_bytes": "9223372036854771712\n",
        "cpu/job/cpu.cfs_quota_us": "150000\n",
        "cpu/job/cpu.cfs_period_us": "100000\n",
        "cpu/job/step/cpu.cfs_quota_us": "-1\n",
        "cpu/job/step/cpu.cfs_period_us": "100000\n",
    },
}


@pytest.mark.parametrize("version", CGROUP_FILES)
def test_resource_limits_parent_cgroup_limits_apply(version, tmp_path, monkeypatch):
    for name, text in CGROUP_FILES[version].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP_FILE", tmp_path / "self")
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_read_cpu_quotas", resources._read_cpu_quotas.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert (resources.count_available_cores(), resources.get_memory_limit()) == (2, 40_000_000)
    gallery = make_random_gallery(3000, 0, (1, 1, 1))
    with pytest.raises(irisfast.InputError, match="this process may use"):
        irisfast.distances(gallery, gallery)
