"""Solutions as xarray Datasets and as NetCDF files."""
