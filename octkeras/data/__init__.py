"""Reading scans, listing data sets, splitting by patient and auditing. Nothing imports TensorFlow."""
