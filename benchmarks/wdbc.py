"""Mean test accuracy on wdbc over 30 stratified 70/30 splits: both recipes beside scikit-learn."""

import warnings

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from densa import TabularClassifier

SPLITS = 30
MODELS = {
    "densa, tuned": lambda seed: TabularClassifier(random_state=seed),
    "densa, plain": lambda seed: TabularClassifier("plain", random_state=seed),
    "scikit-learn's MLP": lambda seed: scaled(MLPClassifier(random_state=seed)),
    "logistic regression": lambda seed: scaled(LogisticRegression()),
}


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def accuracy(model, seed):
    X, y = load_breast_cancer(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=seed
    )
    return model.fit(X_train, y_train).score(X_test, y_test)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the MLP's 200 epochs, and wdbc's long tails
    for name, make in MODELS.items():
        mean = sum(accuracy(make(seed), seed) for seed in range(SPLITS)) / SPLITS
        print(f"{name:20} {mean:.2%}")
