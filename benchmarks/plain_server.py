"""What one would write first: FastAPI around Keras's `model.predict`, for probabilities alone.

python -m benchmarks.plain_server FILE.keras
"""

import sys
from pathlib import Path

import numpy as np
import uvicorn
from fastapi import FastAPI, HTTPException, UploadFile
from scipy.special import softmax

from benchmarks.floors import decode
from benchmarks.networks import network_of
from octkeras.data.prepare import prepare


def main(path: Path) -> None:
    model, app = network_of(path), FastAPI()

    @app.post("/predict")
    def predict(file: UploadFile) -> list[list[float]]:
        if not (frames := decode(file.file.read())):
            raise HTTPException(422)
        scans = np.stack([prepare(frame, model.input_shape[1:3]) for frame in frames])
        return softmax(model.predict(scans.astype("float32"), verbose=0), axis=1).tolist()

    uvicorn.run(app, host="127.0.0.1", port=0, access_log=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
