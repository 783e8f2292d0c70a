# %% [markdown]
# # From a table to identifications
#
# Run this as a script in an empty directory, or cell by cell in VS Code, Spyder or Jupytext.
# Its teeth are synthetic. To use your own, replace the first cell with `pd.read_csv`.

# %%
import pandas as pd

import paleoml
from paleoml.sources import synthetic

training_data = pd.DataFrame(synthetic.teeth())
next_season = pd.DataFrame(synthetic.teeth(seed=1))
finds = pd.DataFrame(synthetic.finds())
print(training_data.head())

# %% [markdown]
# Check the table. Without a group, paleoml names a column that looks like one.

# %%
print(*paleoml.validate(training_data, label="taxon").message, sep="\n")

# %% [markdown]
# Train. The teeth of one individual are held out together, so the score holds for the next animal.
# Any setting is a keyword. Leave out `trials` for the full search.

# %%
result = paleoml.train(
    training_data,
    "teeth",
    label="taxon",
    group="individual",
    id="tooth",
    derived={"CHR": "CH / CBL"},
    synthetic=True,
    trials=4,
)
print("Held-out individuals:", result.card.scores.describe("accuracy"))
print("Random folds:", result.card.comparisons["random_folds"].describe("accuracy"))
print("Report:", result.report)

# %% [markdown]
# Score it on animals that it has never seen, and put it into production.

# %%
print(paleoml.evaluate(result.model, next_season).round(3))
paleoml.promote("teeth")

# %% [markdown]
# Identify the finds. One was typed in the wrong unit, and is `unfamiliar`.

# %%
predictions = paleoml.predict("teeth", finds)
print(predictions[["id", "prediction", "probability", "verdict"]])
print(paleoml.similar("teeth", finds.head(1), k=3).drop(columns="note"))

# %% [markdown]
# An exported bundle predicts anywhere, without MLflow.

# %%
paleoml.export("teeth", "teeth-bundle")
print(paleoml.predict("teeth-bundle", finds).verdict.value_counts())
