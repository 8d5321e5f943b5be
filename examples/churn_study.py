"""What scaling, the seed and capacity do to a network, and whether it beats simpler models."""

import warnings

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import densa

# densa warns that the customers are synthetic, and of the mistakes made here on purpose.
warnings.simplefilter("ignore", densa.DensaWarning)

table = densa.read_table("sample:churn")
X, y = table.drop("churned"), table["churned"].to_numpy()
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
print(f'always guessing "no": {np.mean(y_test == "no"):.1%} of {len(y_test)} test rows')


def fit(hidden=(16, 8), scale=True, seed=0, **stopping):
    encode = make_column_transformer(
        (OneHotEncoder(), ["card", "channel"]),
        remainder=StandardScaler() if scale else "passthrough",
    )
    network = densa.MLPClassifier(hidden, max_iter=2000, random_state=seed, **stopping)
    return make_pipeline(encode, network).fit(X_train, y_train)


def parameters(pipeline):
    return sum(array.size for array in pipeline[-1].coefs_ + pipeline[-1].intercepts_)


def over_seeds(name, **settings):
    models = [fit(seed=seed, early_stopping=True, **settings) for seed in range(10)]
    scores = [model.score(X_test, y_test) for model in models]
    print(f"{name:<30}{np.mean(scores):6.1%}  ({min(scores):.1%} to {max(scores):.1%})")


print("\nTest accuracy of (16, 8) over 10 seeds")
over_seeds("scaled, stopped by accuracy")
over_seeds("scaled, stopped by loss", monitor="loss")
over_seeds("not scaled, stopped by loss", monitor="loss", scale=False)

print("\nWith no early stopping  parameters  training    test")
for hidden in [(2,), (16, 8), (128, 64, 32)]:
    model = fit(hidden)
    scores = model.score(X_train, y_train), model.score(X_test, y_test)
    print(f"{hidden!s:<22}{parameters(model):12,}{scores[0]:10.1%}{scores[1]:8.1%}")

model = fit(early_stopping=True, monitor="loss")
learned_train, learned_test = (
    model[-1].hidden_activations(model[0].transform(rows))[-1] for rows in (X_train, X_test)
)
accuracy = LogisticRegression().fit(learned_train, y_train).score(learned_test, y_test)
print(f"\nlogistic regression on the last hidden layer: {accuracy:.1%}")
print(f"the network's own output unit: {model.score(X_test, y_test):.1%}")

comparison = densa.compare(X_train, y_train, {"hidden": (16, 8)})
print("\nCross-validated        accuracy     sd  seconds to fit")
for model in comparison.models:
    print(f"{model.name:<22}{model.mean:9.1%}{model.sd:7.1%}{model.seconds:16.3f}")
print(comparison.verdict)
