import irisfast
from support.synthetic_codes import make_gallery


def test_audit_with_real_eye_in_holdout_excludes_it(real_codes, impostor_codes):
    audit = irisfast.audit(impostor_codes, real_codes, holdout=make_gallery([0, *range(2000, 2080)], seed=1))
    check = audit.leak_test.examination.holdout
    assert (audit.verdict, check.in_real_set, check.matches) == ("no-leak-found", 1, 0)


def test_audit_with_match_in_each_holdout_withholds_both_images(real_codes, impostor_codes):
    holdouts = [
        make_gallery([1000, *range(2000, 2015)], seed=1),
        make_gallery([1001, *range(2015, 2030)], seed=1),
    ]
    audit = irisfast.audit(impostor_codes, real_codes, holdout=holdouts)
    assert audit.verdict == "inconclusive"
    assert "holdout" in audit.reasons[0]
    assert [finding.reason for finding in audit.images[:2]] == ["matches an eye of the holdout"] * 2
    assert not audit.images.releasable[:2].any()
