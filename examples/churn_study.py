"""What scaling, the seed and capacity do to a network, and whether it earns its place."""

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import densa

table = densa.read_table("sample:churn")  # synthetic customers
X, y = table.drop("churned"), table["churned"].to_numpy()
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
print(f'always guessing "no": {np.mean(y_test == "no"):.1%} of {len(y_test)} test rows')


def fit(hidden=(16, 8), scale=True, early_stopping=True, seed=0):
    encode = make_column_transformer(
        (OneHotEncoder(), ["card", "channel"]),
        remainder=StandardScaler() if scale else "passthrough",
    )
    network = densa.MLPClassifier(
        hidden, early_stopping=early_stopping, max_iter=2000, random_state=seed
    )
    return make_pipeline(encode, network).fit(X_train, y_train)


def parameters(pipeline):
    return sum(array.size for array in pipeline[-1].coefs_ + pipeline[-1].intercepts_)


def report(name, models):
    scores = [model.score(X_test, y_test) for model in models]
    print(f"{name:<26}{np.mean(scores):6.1%}  ({min(scores):.1%} to {max(scores):.1%})")


print("\nTest accuracy of (16, 8) over 10 seeds")
report("scaled", [fit(seed=seed) for seed in range(10)])
report("not scaled", [fit(scale=False, seed=seed) for seed in range(10)])
settings = {"recipe": "plain", "hidden": (16, 8)}
by_loss = [densa.TabularClassifier(**settings, random_state=seed) for seed in range(10)]
report("scaled, stopped by loss", [model.fit(X_train, y_train) for model in by_loss])

print("\nWith no early stopping  parameters  training    test")
for hidden in [(2,), (16, 8), (128, 64, 32)]:
    model = fit(hidden, early_stopping=False)
    scores = model.score(X_train, y_train), model.score(X_test, y_test)
    print(f"{hidden!s:<22}{parameters(model):12,}{scores[0]:10.1%}{scores[1]:8.1%}")

network = by_loss[0]
learned = LogisticRegression().fit(network.hidden_activations(X_train)[-1], y_train)
accuracy = learned.score(network.hidden_activations(X_test)[-1], y_test)
print(f"\nlogistic regression on the last hidden layer: {accuracy:.1%}")
print(f"the network's own output unit: {network.score(X_test, y_test):.1%}")

comparison = densa.compare(X_train, y_train, settings)
print("\nCross-validated        accuracy     sd  seconds to fit")
for model in comparison.models:
    print(f"{model.name:<22}{model.mean:9.1%}{model.sd:7.1%}{model.seconds:16.3f}")
print(comparison.verdict)
