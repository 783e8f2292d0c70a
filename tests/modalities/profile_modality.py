"""A whole modality in one file: depth profiles across a mark, several per file.

A `.profile.dat` file has one profile per line: its name, then its depths.
"""

from functools import partial

import numpy as np
from pydantic import BaseModel

from paleoml.config.settings import Settings
from paleoml.data.rules import QualityMeasures
from paleoml.exceptions import InputError
from paleoml.modalities import file_decoding
from paleoml.modalities.file_features import FILE_MODALITY_DISTRIBUTIONS, FileFeatureExtractor
from paleoml.modalities.protocols import (
    FeatureSetSpec,
    FileDecoder,
    FileInspection,
    Modality,
    ModalitySpec,
)


class ProfileState(BaseModel, frozen=True):
    point_count: int = 12


class ProfileValidationSettings(Settings, frozen=True):
    min_profile_length: int = 10


def list_records(file):
    return [line.split()[0].decode(errors="replace") for line in file.read_bytes().splitlines()]


def decode_sample(file, record_index):
    try:
        depths = np.array(file.read_bytes().splitlines()[record_index].split()[1:], dtype=float)
        return {"depths": depths / depths.max()}, FileInspection(quality={"length": len(depths)})
    except IndexError, ValueError:
        raise InputError("it holds no depths") from None


def compute_features(state, arrays, name):
    positions = np.linspace(0, 1, len(arrays["depths"]))
    depths = np.interp(np.linspace(0, 1, state.point_count), positions, arrays["depths"])
    return {"depths": depths, "slopes": np.diff(depths)}


def build_quality_rules(table, labels, settings):
    records = file_decoding.list_quality_measures(file_decoding.inspect_files(DECODER, table))
    measures = QualityMeasures.from_records(records)
    message, minimum = "Some profiles have few points", settings.min_profile_length
    return measures.build_rule_set(measures.build_range_rule("short", "length", message, minimum))


def build_modality(state, backbones):
    extractor = FileFeatureExtractor(
        decoder=DECODER,
        state=state,
        compute_features=compute_features,
        input_description="each profile's relative depths",
        example_file=("synthetic.profile.dat", b"example 0 1 0"),
        primary_array_names={"slopes": "depths"},
        quality_feature_sets={"length": ["length"]},
    )
    return Modality(
        spec=SPEC,
        state=state,
        input_schema=extractor.build_input_schema(),
        read_samples=partial(file_decoding.read_file_samples, DECODER),
        extract_features=extractor.extract_features,
        build_quality_rules=build_quality_rules,
    )


DECODER = FileDecoder(decode_sample=decode_sample, list_records=list_records)
SPEC = ModalitySpec(
    name="profile",
    suffixes=(".profile.dat",),
    feature_sets=(
        FeatureSetSpec(name="depths", roles={"search", "novelty", "similarity"}),
        FeatureSetSpec(name="slopes", roles={"search"}),
        FeatureSetSpec(name="length", roles={"confound"}, description="the number of points"),
    ),
    state_type=ProfileState,
    fit_state=lambda table, settings: (ProfileState(), []),
    build_modality=build_modality,
    validation_settings_type=ProfileValidationSettings,
    file_decoder=DECODER,
    requirements=FILE_MODALITY_DISTRIBUTIONS,
)
