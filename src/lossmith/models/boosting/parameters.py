"""The settings and `fit` keywords that cannot simply be left to a booster, with their aliases.

All others mean under a custom objective what they mean under a built-in one, and are passed on.
"""

from typing import NamedTuple

_OF_A_LOSS = "It belongs to a built-in objective. Give the loss and its parameters to the wrapper."
_OF_VALIDATION = "Use X_val=, y_val=, sample_weight_val=, metrics and early_stopping."
_OF_THE_START = "Give each row's start to the wrapper, as offset= and offset_val=."
_OF_LABELS = "The classes are those of y, in sorted order."
_BUILT_IN_ONLY = "The booster applies it only under a built-in objective."


class Parameters(NamedTuple):
    """A library's names. Each string lists several, with spaces between."""

    applied: dict[str, str]  # what the wrapper does itself, and the library's names for it
    refused: dict[str, str]  # names and the reason, unless the setting is switched off
    refused_in_fit: dict[str, str]
    earlier: str  # the keyword for a model to go on from
    weighs_validation: bool = False  # whether class weights count in the validation set too


LIGHTGBM = Parameters(
    applied={
        "objective": "objective objective_type app application loss",
        "metric": "metric metrics metric_types",
        "patience": "early_stopping_round early_stopping_rounds early_stopping n_iter_no_change",
        "min_delta": "early_stopping_min_delta",
        "class_weight": "class_weight",
        "scale_pos_weight": "scale_pos_weight",
        "balance": "is_unbalance unbalance unbalanced_sets",
        "boost_from_average": "boost_from_average",
    },
    refused={
        "alpha fair_c tweedie_variance_power sigmoid reg_sqrt label_gain lambdarank_norm "
        "lambdarank_truncation_level lambdarank_position_bias_regularization": _OF_A_LOSS,
        "pos_bagging_fraction pos_bagging pos_sub_row pos_subsample neg_bagging_fraction "
        "neg_bagging neg_sub_row neg_subsample pred_early_stop": _BUILT_IN_ONLY,
    },
    refused_in_fit={
        "eval_set eval_X eval_y eval_metric eval_sample_weight eval_class_weight "
        "early_stopping_rounds": _OF_VALIDATION,
        "init_score eval_init_score": _OF_THE_START,
    },
    earlier="init_model",
)
XGBOOST = Parameters(
    applied={
        "objective": "objective",
        "metric": "eval_metric",
        "patience": "early_stopping_rounds",
        "scale_pos_weight": "scale_pos_weight",
        "base_score": "base_score",
    },
    refused={
        "huber_slope quantile_alpha tweedie_variance_power aft_loss_distribution "
        "aft_loss_distribution_scale": _OF_A_LOSS,
    },
    refused_in_fit={
        "eval_set eval_metric sample_weight_eval_set early_stopping_rounds": _OF_VALIDATION,
        "base_margin base_margin_eval_set": _OF_THE_START,
    },
    earlier="xgb_model",
)
CATBOOST = Parameters(
    applied={
        "objective": "loss_function objective",
        "metric": "eval_metric",
        "patience": "early_stopping_rounds od_wait",
        "use_best_model": "use_best_model",
        "class_weight": "class_weights",
        "scale_pos_weight": "scale_pos_weight",
        "balance": "auto_class_weights",
        "boost_from_average": "boost_from_average",
    },
    refused={
        "eval_fraction custom_metric custom_loss best_model_min_trees": _OF_VALIDATION,
        "class_names classes_count target_border": _OF_LABELS,
        "model_shrink_rate": "CatBoost would shrink the start too, which its model does not hold.",
    },
    refused_in_fit={
        "eval_set eval_metric early_stopping_rounds": _OF_VALIDATION,
        "baseline": _OF_THE_START,
        "column_description graph": "X is an array or a frame, with no pool's extras.",
    },
    earlier="init_model",
    weighs_validation=True,
)
# Values that do nothing, besides None and False.
NEUTRAL = {"sigmoid": 1, "scale_pos_weight": 1, "best_model_min_trees": 1} | {
    f"{sign}_{name}": 1
    for sign in ("pos", "neg")
    for name in ("bagging_fraction", "bagging", "sub_row", "subsample")
}
