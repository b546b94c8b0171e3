"""One module for each study, with a function `run(ax)` that draws it and yields its checks."""
