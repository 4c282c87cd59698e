"""LightGBM 4.7's names for parameters, objectives and metrics, and what becomes of each here."""

from collections.abc import Mapping
from typing import Any


def _by_alias(names: str) -> dict[str, str]:
    """Read entries such as `name,alias,alias`, and return the main name for each spelling."""
    return {alias: entry.split(",")[0] for entry in names.split() for alias in entry.split(",")}


# Parameters that mean the same here: our name, and LightGBM's default.
SAME: dict[str, tuple[str, Any]] = {
    "learning_rate": ("learning_rate", 0.1),
    "min_data_in_leaf": ("min_data_in_leaf", 20),
    "min_sum_hessian_in_leaf": ("min_child_weight", 1e-3),
    "feature_fraction": ("colsample_bytree", 1.0),
    "feature_fraction_bynode": ("colsample_bynode", 1.0),
    "extra_trees": ("extra_trees", False),
    "max_delta_step": ("max_delta_step", 0.0),
    "lambda_l1": ("reg_alpha", 0.0),
    "lambda_l2": ("reg_lambda", 0.0),
    "min_gain_to_split": ("gamma", 0.0),
    "min_data_per_group": ("min_data_per_group", 100),
    "cat_l2": ("cat_l2", 10.0),
    "cat_smooth": ("cat_smooth", 10.0),
    "max_cat_to_onehot": ("max_cat_to_onehot", 4),
    "max_bin": ("max_bin", 255),
    "min_data_in_bin": ("min_data_in_bin", 3),
}
# Parameters that have the same name and default here
SAME_DEFAULT: dict[str, Any] = {
    "monotone_constraints": (),
    "monotone_penalty": 0.0,
    "feature_contri": (),
    "cegb_tradeoff": 1.0,
    "cegb_penalty_split": 0.0,
    "path_smooth": 0.0,
    "linear_tree": False,
    "max_bin_by_feature": (),
    "use_missing": True,
    "zero_as_missing": False,
}
SEEDS = ("bagging_seed", "feature_fraction_seed", "extra_seed", "drop_seed", "objective_seed")

_SPEED = """
    num_threads,n_jobs,nthread,nthreads,num_thread device_type,device deterministic
    force_col_wise force_row_wise histogram_pool_size,hist_pool_size
    tree_learner,tree,tree_type,tree_learner_type top_k,topk
    use_quantized_grad num_grad_quant_bins quant_train_renew_leaf stochastic_rounding
    bin_construct_sample_cnt,subsample_for_bin data_random_seed,data_seed
    is_enable_sparse,sparse,is_sparse,enable_sparse enable_bundle,bundle,is_enable_bundle
    feature_pre_filter pre_partition,is_pre_partition precise_float_parser
    two_round,two_round_loading,use_two_round_loading
    save_binary,is_save_binary,is_save_binary_file
    pred_early_stop pred_early_stop_freq pred_early_stop_margin
    num_machines,num_machine local_listen_port,port,local_port time_out machines,nodes,workers
    machine_list_filename,mlist,machine_list,machine_list_file
    gpu_platform_id gpu_device_id gpu_device_id_list gpu_use_dp num_gpu
"""
_LOGGING = """
    verbosity,verbose silent metric_freq,output_freq saved_feature_importance_type importance_type
    is_provide_training_metric,train_metric,training_metric,is_training_metric
"""
DROPPED = frozenset(_by_alias(_SPEED + _LOGGING).values())

_IN_DATASET = "Describe the data to Dataset or Dataset.from_file."
_IN_PREDICT = "Learner.predict and Learner.explain take what to predict."
_SAVE = "Use Learner.save."
_NONE = "There is no equivalent."
# Parameters that cannot be honoured: the value that asks for nothing, and what to do otherwise.
_REFUSED: dict[str, tuple[Any, str]] = {
    "config,config_file": ("", "Read the file into a dict."),
    "task,task_type": ("train", "Call the Learner's method for the task."),
    "data,train,train_data,data_filename,train_data_file": ("", "Pass a Dataset to fit."),
    "valid,test,test_data,valid_data,test_data_file,valid_data_file,valid_filenames": (
        "",
        "Pass evals to fit.",
    ),
    "input_model,model_in,model_input": ("", "Use Learner.load."),
    "output_model,model_out,model_output": ("", _SAVE),
    "convert_model,convert_model_file": ("", _SAVE),
    "convert_model_language": ("", _SAVE),
    "snapshot_freq,save_period": (-1, "Pass a Checkpoint among the callbacks of fit."),
    "header,has_header": (False, _IN_DATASET),
    "label_column,label": ("", _IN_DATASET),
    "weight_column,weight": ("", _IN_DATASET),
    "group_column,group,query,group_id,query_id,query_column": ("", _IN_DATASET),
    "ignore_column,blacklist,ignore_feature": ("", _IN_DATASET),
    "parser_config_file": ("", _IN_DATASET),
    "start_iteration_predict": (0, _IN_PREDICT),
    "num_iteration_predict": (-1, _IN_PREDICT),
    "predict_raw_score,raw_score,predict_rawscore,is_predict_raw_score": (False, _IN_PREDICT),
    "predict_leaf_index,leaf_index,is_predict_leaf_index": (False, _IN_PREDICT),
    "predict_contrib,contrib,is_predict_contrib": (False, _IN_PREDICT),
    "predict_disable_shape_check": (False, _NONE),
    "output_result,name_pred,pred_name,predict_name,predict_result,prediction_name,"
    "prediction_result": ("", "Learner.predict returns an array."),
    "refit_decay_rate": (0.9, "The updater 'refresh' refits leaves, without a decay."),
    "forcedsplits_filename,fs,forced_splits,forced_splits_file,forced_splits_filename": ("", _NONE),
    "cegb_penalty_feature_lazy": ("", _NONE),
    "cegb_penalty_feature_coupled": ("", _NONE),
    "lambdarank_position_bias_regularization": (0.0, "See 'lambdarank_unbiased'."),
    "monotone_constraints_method,mc_method,monotone_constraining_method": (
        "basic",
        "Constraints are kept as by the method 'basic'.",
    ),
}
REFUSED = {names.split(",")[0]: entry for names, entry in _REFUSED.items()}

_TRANSLATED = """
    objective,app,loss,application,objective_type metric,metrics,metric_types
    boosting,boost,boosting_type data_sample_strategy seed,random_seed,random_state
    num_iterations,n_iter,nrounds,max_iter,num_tree,num_round,num_trees,num_rounds,num_iteration
    num_iterations,num_boost_round,n_estimators
    early_stopping_round,early_stopping,n_iter_no_change,early_stopping_rounds
    early_stopping_min_delta first_metric_only class_weight
    categorical_feature,cat_column,cat_feature,categorical_column,categorical_features
    learning_rate,eta,shrinkage_rate num_leaves,max_leaf,num_leaf,max_leaves,max_leaf_nodes
    max_depth min_data_in_leaf,min_data,min_samples_leaf,min_child_samples,min_data_per_leaf
    min_sum_hessian_in_leaf,min_hessian,min_sum_hessian,min_child_weight,min_sum_hessian_per_leaf
    bagging_fraction,bagging,sub_row,subsample bagging_freq,subsample_freq bagging_by_query
    pos_bagging_fraction,pos_bagging,pos_sub_row,pos_subsample
    neg_bagging_fraction,neg_bagging,neg_sub_row,neg_subsample
    bagging_seed,bagging_fraction_seed feature_fraction_seed extra_seed drop_seed objective_seed
    feature_fraction,sub_feature,colsample_bytree
    feature_fraction_bynode,colsample_bynode,sub_feature_bynode extra_trees,extra_tree
    max_delta_step,max_leaf_output,max_tree_output min_gain_to_split,min_split_gain
    lambda_l1,reg_alpha,l1_regularization lambda_l2,lambda,reg_lambda,l2_regularization
    linear_tree,linear_trees linear_lambda top_rate other_rate
    drop_rate,rate_drop max_drop skip_drop xgboost_dart_mode uniform_drop
    min_data_per_group max_cat_threshold cat_l2 cat_smooth max_cat_to_onehot
    monotone_constraints,mc,monotonic_cst,monotone_constraint interaction_constraints
    monotone_penalty,mc_penalty,ms_penalty,monotone_splits_penalty
    feature_contri,fc,fp,feature_contrib,feature_penalty cegb_tradeoff cegb_penalty_split
    path_smooth max_bin,max_bins max_bin_by_feature min_data_in_bin forcedbins_filename
    use_missing zero_as_missing
    num_class,num_classes is_unbalance,unbalance,unbalanced_sets scale_pos_weight
    sigmoid boost_from_average reg_sqrt alpha fair_c poisson_max_delta_step tweedie_variance_power
    lambdarank_truncation_level lambdarank_norm label_gain multi_error_top_k auc_mu_weights
    eval_at,map_at,ndcg_at,map_eval_at,ndcg_eval_at
"""
PARAMETERS = _by_alias(" ".join([_TRANSLATED, _SPEED, _LOGGING, *_REFUSED]))

_RMSE = "rmse,l2_root,root_mean_squared_error"
_L2 = "l2,mse,mean_squared_error,regression_l2"
_L1 = "l1,mae,mean_absolute_error"
_OVA = "multiclassova,multiclass_ova,ova,ovr"
_XENDCG = "rank_xendcg,xendcg,xe_ndcg,xe_ndcg_mart,xendcg_mart"
_OBJECTIVES_AND_METRICS = """
    quantile huber fair poisson gamma tweedie mape,mean_absolute_percentage_error
    cross_entropy,xentropy cross_entropy_lambda,xentlambda custom,none,null,na
"""
OBJECTIVES = _by_alias(
    f"""regression,{_L2},{_RMSE} regression_l1,{_L1} binary multiclass,softmax {_OVA}
    lambdarank {_XENDCG} {_OBJECTIVES_AND_METRICS}"""
)
METRICS = _by_alias(
    f"""{_L2},regression {_L1},regression_l1 {_RMSE} r2 gamma_deviance
    binary_logloss,binary binary_error auc average_precision kullback_leibler,kldiv
    multi_logloss,multiclass,softmax,{_OVA} multi_error auc_mu
    ndcg,lambdarank,{_XENDCG} map,mean_average_precision {_OBJECTIVES_AND_METRICS}"""
)


def main_names(params: Mapping[str, Any]) -> dict[str, str]:
    """Return, by main name, the spelling that LightGBM heeds among those that are set.

    That is the main name, or else the shortest alias. But the estimators, which alone have an
    `importance_type`, let any other spelling override their `n_estimators`.
    """
    last = "n_estimators" if "importance_type" in params else None
    spellings = sorted(
        (name for name, value in params.items() if value is not None),
        key=lambda name: (name != PARAMETERS[name], name == last, len(name), name),
    )
    return {PARAMETERS[name]: name for name in reversed(spellings)}
