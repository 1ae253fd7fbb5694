"""Using a trained model outside the nightly run: `nbpipeline.load`, and exported models."""
