"""Faulty readings are excluded, real events are kept, and no result depends on later readings."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.simulated import build_history, simulate_load

from swarmcast.preprocessing.candidates import VariableProfile
from swarmcast.preprocessing.faults import FaultKind
from swarmcast.preprocessing.validation import validate_readings
from swarmcast.timeseries.columns import is_price_name

FRAME = simulate_load(60)
LOAD, TEMPERATURE = FRAME["load"].to_numpy(), FRAME["temperature"].to_numpy()
HOURS = np.arange(len(LOAD))
DAYS = HOURS // 24
SOLAR = np.maximum(0, np.sin((HOURS % 24 - 6) * np.pi / 12) - 0.1) * LOAD
REGISTER = 50_000 + LOAD.cumsum()


def validate(values, **profile):
    return validate_readings(values, VariableProfile(24, 168, **profile))


def corrupt(values, start, length, transform):
    values = values.copy()
    values[start : start + length] = transform(values[start : start + length])
    return values


@pytest.mark.parametrize("start", [0, 50, 1000, "end"])
@pytest.mark.parametrize(
    ("transform", "length", "kind"),
    [
        (lambda run: 65535, 1, FaultKind.SENTINEL),
        (lambda run: 4294967.295, 3, FaultKind.SENTINEL),
        (lambda run: -999.9, 30, FaultKind.SENTINEL),
        (lambda run: 3.4e38, 1, FaultKind.OUT_OF_RANGE),
        (lambda run: -7321, 2, FaultKind.OUT_OF_RANGE),
        (lambda run: run * 1000, 48, FaultKind.OTHER_UNIT),
        (lambda run: run / 1000, 24, FaultKind.OTHER_UNIT),
        (lambda run: 0, 1, FaultKind.PLACEHOLDER_ZERO),
        (lambda run: -1, 10, FaultKind.PLACEHOLDER_ZERO),
        (lambda run: run * 10, 5, FaultKind.OTHER_UNIT),
        (lambda run: -run, 24, FaultKind.FLIPPED_SIGN),
    ],
)
def test_validate_readings_marks_exactly_faulty_run(start, transform, length, kind):
    start = len(LOAD) - length if start == "end" else start
    kinds = validate(corrupt(LOAD, start, length, transform)).fault_kinds
    assert np.flatnonzero(kinds).tolist() == list(range(start, start + length))
    assert set(kinds[start : start + length]) == {kind}


@pytest.mark.parametrize("transform", [lambda run: run * 1000, lambda run: -run], ids=["unit", "sign"])
def test_validate_readings_converts_solar_run_across_nights(transform):
    validation = validate(corrupt(SOLAR, 960, 72, transform))
    repaired = np.where(validation.fault_kinds > 0, validation.estimates, validation.accepted)
    np.testing.assert_allclose(repaired, SOLAR)


@pytest.mark.parametrize("transform", [lambda run: run + 273.15, lambda run: 1.8 * run + 32])
def test_validate_readings_converts_temperature_scale(transform):
    validation = validate(corrupt(TEMPERATURE, 1000, 30, transform), is_target=False)
    np.testing.assert_allclose(validation.estimates[1000:1030], TEMPERATURE[1000:1030])


@pytest.mark.parametrize(
    ("values", "profile"),
    [
        pytest.param(np.where(DAYS < 57, LOAD, 3 * LOAD), {}, id="level triples"),
        pytest.param(np.where(DAYS < 57, LOAD, 10 * LOAD), {}, id="level rises tenfold"),
        pytest.param(np.where(DAYS < 50, LOAD, 0), {}, id="plant closes"),
        pytest.param(np.where(DAYS < 50, 0, LOAD), {}, id="plant opens"),
        pytest.param(np.where(DAYS % 7 == 6, 0, LOAD), {}, id="closed on Sundays"),
        pytest.param(np.where(DAYS % 7 > 4, LOAD / 10, LOAD), {}, id="base load at weekends"),
        pytest.param(np.where(DAYS < 59, LOAD - SOLAR / 2, LOAD - 1.5 * SOLAR), {}, id="first export"),
        pytest.param(corrupt(LOAD, 1000, 1, lambda run: 200 * run), {"is_price": True}, id="price spike"),
        pytest.param(corrupt(LOAD, 1000, 3, lambda run: 4000), {"is_price": True}, id="price cap"),
        pytest.param(corrupt(LOAD, 1000, 24, lambda run: -run), {"is_price": True}, id="negative prices"),
        pytest.param(np.where(DAYS == 40, 0.0, 1.0), {"is_target": False}, id="flag"),
        pytest.param(LOAD.cumsum(), {}, id="register from zero"),
    ],
)
def test_validate_readings_keeps_real_events(values, profile):
    np.testing.assert_array_equal(validate(values, **profile).accepted, values)


def test_validate_readings_keeps_spike_in_series_with_earlier_spikes():
    values = 30 + np.random.default_rng(0).pareto(2, len(LOAD)) * 10
    values[1000] = 200 * np.median(values)
    assert not validate(values).fault_kinds.any()


def test_validate_readings_accepts_recurring_bursts_after_standby():
    is_charging = np.isin(DAYS, [20, 24, 30, 33, 41]) & (HOURS % 24 > 18)
    kinds = validate(np.where(is_charging, 50 + LOAD / 100, LOAD / 10_000)).fault_kinds
    assert set(DAYS[kinds > 0]) == {20, 24}


def test_validate_readings_keeps_only_flagged_shutdown():
    flag = np.isin(DAYS, [20, 21, 45]).astype(float)
    values = np.where((flag == 1) | (DAYS == 50), 0, LOAD)
    weekend = (DAYS % 7 == 1).astype(float)  # set on day 50, but on many working days too
    kinds = validate(values, get_indicators=lambda: [weekend, flag]).fault_kinds
    assert np.flatnonzero(kinds).tolist() == HOURS[DAYS == 50].tolist()


def test_validate_readings_marks_register_dropout():
    kinds = validate(corrupt(REGISTER, 1000, 5, lambda run: 0)).fault_kinds
    assert np.flatnonzero(kinds == FaultKind.REGISTER_DROP).tolist() == list(range(1000, 1005))


def test_validate_readings_continues_history_into_reset_register():
    values = np.where(HOURS < 1000, REGISTER, REGISTER - REGISTER[1000])
    validation = validate(values)
    assert validation.unit_changes == {1000: FaultKind.REGISTER_DROP}
    np.testing.assert_allclose(validation.accepted, REGISTER - REGISTER[1000], atol=40)


@pytest.mark.parametrize(("is_target", "scale"), [(True, 1000), (False, 1)])
def test_validate_readings_converts_lasting_unit_change(is_target, scale):
    validation = validate(np.where(DAYS < 50, LOAD, 1000 * LOAD), is_target=is_target)
    assert validation.unit_changes == {1200: FaultKind.OTHER_UNIT}
    np.testing.assert_allclose(validation.accepted, scale * LOAD)


TRANSFORMS = [lambda run: 9999, lambda run: 0, lambda run: run * 1000, lambda run: -run, lambda run: run * 10]
TRANSFORMS += [lambda run: np.nan, lambda run: run[0], lambda run: run * 40]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 1400), st.integers(1, 300), st.sampled_from(TRANSFORMS)), max_size=3),
    st.integers(-5, 250),
)
def test_view_ignores_readings_after_origin(corruptions, offset):
    values = LOAD
    for corruption in corruptions:
        values = corrupt(values, *corruption)
    length = int(np.clip((corruptions[0][0] if corruptions else 0) + offset, 320, len(LOAD)))
    frame = FRAME.assign(load=values)
    if frame["load"][:length].isna().all():
        return
    whole, truncated = (build_history(rows, target="load", step="1h") for rows in (frame, frame[:length]))
    origin = int(FRAME["time"][0].timestamp()) + 3600 * length
    np.testing.assert_allclose(whole.build_view(origin).target, truncated.build_view(origin).target)
    np.testing.assert_array_equal(
        whole.build_view(origin).is_observed, truncated.build_view(origin).is_observed
    )


@pytest.mark.parametrize("name", ["day_ahead_price", "SpotPrice", "Strompreis", "elpris", "LMP", "EUR/MWh"])
def test_is_price_name_accepts_prices(name):
    assert is_price_name(name)


@pytest.mark.parametrize("name", ["pressure", "compressor_load", "enterprise_load", "Preston", "europe"])
def test_is_price_name_rejects_other_names(name):
    assert not is_price_name(name)


def test_build_view_omits_unit_change_after_origin():
    frame = FRAME.assign(temperature=TEMPERATURE + 273.15 * (DAYS >= 40))
    history = build_history(frame, target="load", future="temperature")
    assert not history.build_view(history.start + 24 * 86400).suspect_readings
    assert history.build_view(history.start + 55 * 86400).suspect_readings["temperature"].unit_changes
