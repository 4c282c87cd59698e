from hypothesis import settings

# Seeded and quick. No deadline, since an example may be the first to compile a kernel.
settings.register_profile(
    "graftboost", derandomize=True, deadline=None, max_examples=40, database=None
)
settings.load_profile("graftboost")
