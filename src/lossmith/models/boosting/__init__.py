"""LightGBM, XGBoost and CatBoost on any objective. Each is imported on use."""
