"""scikit-learn faces on the math."""
