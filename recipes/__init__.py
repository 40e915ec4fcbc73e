"""Scripts that generate the shipped data files. Run each as `python -m recipes.NAME`."""
