"""Reading scans, listing data sets, splitting by patient and auditing. No TensorFlow here."""
