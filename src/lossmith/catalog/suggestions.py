"""What to offer for a name that the catalogue lacks."""

import re
from collections.abc import Mapping

from lossmith.errors import nearest_to

# Names in common use that are no aliases, since somewhere they stand for another formula.
_MEANT = {
    "roc_auc": "roc aucroc auc_roc c_statistic",
    "average_precision": "ap map aucpr auprc prauc pr_auc auc_pr",
    "log_loss": "bce ce cce nll xent xentropy crossentropy logistic logit bceloss softmax",
    "zero_one_loss": "error binary_error merror multi_error misclassification",
    "poisson_deviance": "poisson poisson-nloglik",
    "gamma_deviance": "gamma gamma-nloglik",
    "tweedie_deviance": "tweedie tweedie-nloglik",
    "pinball": "quantile",
    "normal_crps": "crps",
    "huber": "smooth_l1",
    "hinge": "svm categorical_hinge",
    "kl_divergence": "kl kld kldiv kl_div",
    "js_divergence": "js jsd",
    "r2": "r^2 rsq r_squared rsquared",
    "median_absolute_error": "medae mdae",
    "perplexity": "ppl",
    "fbeta": "f2 f0.5",
    "f1": "f f_measure f_score fscore",
    "jaccard(average='macro')": "miou mean_iou",
    "mcc": "matthews phi",
    "cohen_kappa(weights='quadratic')": "qwk quadratic_weighted_kappa",
    "roc_auc(max_fpr=0.1)": "pauc partial_auc",
    "top_k_accuracy": "topk top_k top5",
}
# scikit-learn's functions that give no one score
_OTHER_FORMS = {
    "Did you mean 'roc_auc'? For the area under given points, use np.trapezoid.": "auc",
    "Use ls.confusion_matrix.": "confusion_matrix multilabel_confusion_matrix",
    "Use ls.curve.": "roc_curve precision_recall_curve det_curve metric_at_thresholds "
    "confusion_matrix_at_thresholds",
    "Give ls.evaluate metrics such as 'f1(average=None)'.": "classification_report "
    "precision_recall_fscore_support",
}
_SHORT = {short: name for name, shorts in _MEANT.items() for short in shorts.split()}
# So many names have these that they would make any two look alike.
_FILLER = re.compile(r"(?:^|_)(?:mean|weighted|score|loss|error)(?=_|$)")


def suggestion(name: str, known: Mapping[str, object]) -> str:
    """A sentence, led by a space, or nothing if no metric is close."""
    from difflib import get_close_matches

    name = name.lower().removeprefix("neg_")
    if advice := next((text for text, x in _OTHER_FORMS.items() if name in x.split()), None):
        return f" {advice}"
    found: object = name if name in known else _SHORT.get(name) or _SHORT.get(_stem(name))
    if found is None and _stem(name):
        # Another library's short name is a letter away from too many words.
        names = [x for x, metric in known.items() if len(x) > 6 or x == str(metric)]
        stems = {_stem(x): x for x in reversed(names) if _stem(x)}
        spellings = {f"{x}_loss": x for x in names} | {x: x for x in names}
        slips = [spellings[x] for x in get_close_matches(name, spellings, n=1, cutoff=0.9)]
        if not slips and (stem := nearest_to(_stem(name), stems)):
            slips = [stems[stem]]
        found = known[slips[0]] if slips else None
    return f" Did you mean {str(found)!r}?" if found else ""


def _stem(name: str) -> str:
    return _FILLER.sub("", name).strip("_")
