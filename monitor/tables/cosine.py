"""Cosine dissimilarity between each row and the table as a whole."""

import numpy as np

from monitor.tables.method import Columns, Options, Verdict, upper_fence

_LEAST_RANGE = 0.02
_COMMON = 0.9
"""A score that more than a tenth of the rows reach is no outlier's."""


def cosine(columns: Columns, options: Options) -> Verdict:
    """Labels are encoded one-hot, and compared with their frequencies. Numbers are compared as they are."""
    if columns.codes:
        frequencies = [np.bincount(codes) / len(codes) for codes in columns.codes]
        products = np.sum([each[codes] for each, codes in zip(frequencies, columns.codes, strict=True)], 0)
        squares = np.full(len(products), float(len(columns.codes)))
        whole = np.concatenate(frequencies)
    else:
        squares = (columns.numbers**2).sum(axis=1)
        directions = columns.numbers / np.sqrt(np.where(squares > 0, squares, 1))[:, None]
        whole = directions.mean(axis=0)
        products = columns.numbers @ whole
    length, lengths = np.linalg.norm(whole), np.sqrt(squares)
    alike = np.divide(products, lengths * length, out=1.0 * (lengths == length), where=lengths * length > 0)
    score = np.maximum(1 - alike, 0)
    return Verdict(score, score > max(upper_fence(score, _LEAST_RANGE), np.quantile(score, _COMMON)))
