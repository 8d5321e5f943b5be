"""Forecasts: series become a table of lags, on which one network is fitted and backtested."""
