"""Weka's MultilayerPerceptron: its flags, its training set-up and its printout."""
