"""Image quality: the five measures of Courtenay et al. (2024), exposure, and sharpness."""

from typing import Any

import cv2
import numpy as np
from PIL import Image
from scipy import fft

from paleoml.utils.arrays import FloatArray, UInt8Array

MEASURE_NAMES = (
    *("focus", "FFT magnitude", "edge density", "contrast", "specularity"),
    *("brightness", "clipped share", "sharpness", "short side", "long side"),
)
_LOW_FREQUENCY_COUNT = 120
_MAX_FFT_SIZE = 4096
"""A larger image is center-cropped before the FFT, to bound memory."""
_MAX_FFT_ROW_COUNT = 512
"""The FFT magnitude is a mean, which a fixed random sample of this many rows estimates."""
_MIN_SAMPLED_PIXEL_COUNT = 2_000_000
_MIN_SAMPLED_EDGE_DENSITY = 10
_MAX_SHARPNESS_SIZE = 600
_STRIP_COUNT = 5
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32)


def compute_quality_measures(gray: UInt8Array) -> dict[str, float]:
    """Edge density and specularity are percentages; the other ratios are fractions."""
    blurred = cv2.GaussianBlur(gray, (5, 5), 0)
    histogram = np.array(Image.fromarray(gray).histogram())
    fractions, intensities = histogram / gray.size, np.arange(256)
    low, high = np.searchsorted(histogram.cumsum(), np.array([0.01, 0.99]) * gray.size)
    mean = fractions @ intensities
    values = (
        cv2.meanStdDev(cv2.Laplacian(blurred, cv2.CV_16S, ksize=3))[1].item() ** 2,
        _compute_fft_magnitude(gray),
        _compute_edge_density(blurred),
        (high - low) / 255,
        100 * fractions[intensities > 2 * mean].sum(),
        mean / 255,
        fractions[:3].sum() + fractions[-3:].sum(),
        compute_sharpness(gray),
        *sorted(gray.shape),
    )
    return dict(zip(MEASURE_NAMES, map(float, values), strict=True))


def compute_sharpness(gray: UInt8Array) -> float:
    """Return the denoised variance of the Laplacian of Gaussian at sigma 1.5, over that at 5.

    Unlike the published focus measure, this ratio is insensitive to exposure and noise. It is the
    median over strips, so that a sharp scale bar does not raise it. A large image is downsampled
    first, because no model sees its finest detail.
    """
    scale = min(1, _MAX_SHARPNESS_SIZE / min(gray.shape))
    image = cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    residual = cv2.sepFilter2D(image, cv2.CV_32F, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
    responses = np.array([_compute_laplacian(image, 1.5), _compute_laplacian(image, 5), residual])
    strips = np.array_split(responses, _STRIP_COUNT, axis=1 + int(np.argmax(image.shape)))
    return float(np.median([_compute_variance_ratio(*strip) for strip in strips]))


def _compute_variance_ratio(fine: FloatArray, coarse: FloatArray, residual: FloatArray) -> float:
    noise_variance = np.pi / 2 * (np.abs(residual).mean() / 6) ** 2  # Immerkær (1996)
    filtered_noise_variance = noise_variance / (2 * np.pi * 1.5**6)
    return float(max(fine.var() - filtered_noise_variance, 0) / (coarse.var() + 1e-12))


def _compute_laplacian(image: UInt8Array, sigma: float) -> FloatArray:
    blurred = cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma)
    return np.asarray(cv2.Laplacian(blurred, cv2.CV_32F))


def _compute_edge_density(blurred: Any) -> float:
    """A large image with dense edges is sampled: Canny is then slow, and a quarter is enough."""
    if blurred.size >= _MIN_SAMPLED_PIXEL_COUNT:
        estimate = np.mean(list(map(_measure_edges, np.array_split(blurred, 40)[2::4])))
        if estimate >= _MIN_SAMPLED_EDGE_DENSITY:
            return float(estimate)
    return _measure_edges(blurred)


def _measure_edges(blurred: Any) -> float:
    edges = cv2.dilate(cv2.Canny(blurred, 10, 20), np.ones((3, 3), np.uint8))
    return float(100 * cv2.countNonZero(edges) / edges.size)


def _compute_fft_magnitude(gray: UInt8Array) -> float:
    if min(gray.shape) <= _LOW_FREQUENCY_COUNT:
        return np.nan
    top, left = (max(size - _MAX_FFT_SIZE, 0) // 2 for size in gray.shape)
    image = gray[top:, left:][:_MAX_FFT_SIZE, :_MAX_FFT_SIZE].astype(np.float32)
    # Subtract the low frequencies, which takes far fewer transforms than keeping the high ones.
    frequencies = np.arange(_LOW_FREQUENCY_COUNT) - _LOW_FREQUENCY_COUNT // 2
    columns = fft.rfft(image)[:, abs(frequencies)]
    columns = fft.fft(np.where(frequencies < 0, columns.conj(), columns), axis=0)
    columns[frequencies[-1] + 1 : frequencies[0]] = 0
    rows = np.random.default_rng(0).permutation(len(image))[:_MAX_FFT_ROW_COUNT]
    spectra = np.zeros((len(rows), image.shape[1]), np.complex64)
    spectra[:, frequencies] = fft.ifft(columns, axis=0)[rows]
    return float(20 * np.log(np.abs(image[rows] - fft.ifft(spectra)) + 1e-6).mean())
