"""ENTSO-E market documents and NEM12 meter data."""

import pytest
from support.files import build_zip, list_labels, list_points, parse_input

from swarmcast_storage.errors import DataError, LimitError
from swarmcast_storage.reading import NoRowsError, limits


def build_series(values, curve="A03", resolution="PT60M", end="2024-03-30T03:00Z", label_elements=""):
    elements = "".join(
        f"<Point><position>{position}</position><quantity>{value}</quantity></Point>"
        for position, value in values.items()
    )
    return (
        f"<TimeSeries>{label_elements}<curveType>{curve}</curveType><Period><timeInterval>"
        f"<start>2024-03-29T23:00Z</start><end>{end}</end></timeInterval>"
        f"<resolution>{resolution}</resolution>{elements}</Period></TimeSeries>"
    )


def build_document(body, doctype=""):
    return f'<?xml version="1.0"?>{doctype}<GL_MarketDocument xmlns="urn:example">{body}</GL_MarketDocument>'


@pytest.mark.parametrize(("curve", "expected"), [("A03", {0: 5, 1: 7, 2: 7}), ("A01", {1: 7})])
def test_parse_market_document_repeats_omitted_points_only_for_curve_a03(curve, expected):
    parsed = parse_input(build_document(build_series({1: 5, 3: 7}, curve)))
    later_points = [(f"2024-03-30 0{hour}:00", value) for hour, value in expected.items()]
    assert list_points(parsed) == [("2024-03-29 23:00", 5), *later_points]
    assert list_labels(parsed) == [("default", "quantity")]


def test_parse_market_document_steps_by_local_days():
    text = build_document(build_series({1: 5}, resolution="P1D", end="2024-04-01T22:00Z"))
    assert [time for time, _ in list_points(parse_input(text))] == [
        "2024-03-29 23:00",
        "2024-03-30 23:00",
        "2024-03-31 22:00",
    ]


def test_parse_market_document_names_series_by_domain_and_production_type():
    elements = "<{0}BiddingZone_Domain.mRID>FR</{0}BiddingZone_Domain.mRID>"
    elements += "<MktPSRType><psrType>B10</psrType></MktPSRType>"
    body = "".join(
        build_series({1: 5}, label_elements=elements.format(direction)) for direction in ("in", "out")
    )
    assert [series for series, _ in list_labels(parse_input(build_document(body)))] == [
        "FR/B10",
        "FR/B10/consumption",
    ]


def test_parse_market_document_separates_overlapping_resolutions():
    text = build_document(build_series({1: 5}) + build_series({1: 6}, resolution="PT15M"))
    assert [series for series, _ in list_labels(parse_input(text))] == ["default/PT15M", "default/PT60M"]


@pytest.mark.parametrize(
    ("text", "error_type", "message"),
    [
        (build_document("&a;", '<!DOCTYPE d [<!ENTITY a "text">]>'), DataError, "entities"),
        (build_document(build_series({1: 5}))[:-30], DataError, "truncated"),
        (build_document(build_series({5: 5})), DataError, "position must be from 1 to 4, got '5'"),
        (build_document(build_series({1: "x"})), DataError, "quantity must be a number, got 'x'"),
        (build_document(build_series({1: 5}, resolution="PT0M")), DataError, "resolution 'PT0M'"),
        (build_document(build_series({1: 5}, end="soon")), DataError, "timeInterval .* 'soon'"),
        (
            build_document(build_series({1: 5}, resolution="PT1M", end="2200-01-01T00:00Z")),
            LimitError,
            "points",
        ),
        (build_document("<Reason><text>Invalid domain</text></Reason>"), DataError, "Invalid domain"),
        (
            build_document("<Reason><text>No matching data found</text></Reason>"),
            NoRowsError,
            "no time series",
        ),
    ],
    ids=range(9),
)
def test_parse_market_document_rejects_invalid_documents(text, error_type, message):
    with pytest.raises(error_type, match=message):
        parse_input(text)


def test_parse_market_document_rejects_oversized_document(monkeypatch):
    monkeypatch.setattr(limits, "MAX_XML_BYTES", 100)
    with pytest.raises(LimitError, match="100 bytes of XML"):
        parse_input(build_document(build_series({1: 5})))


def build_channel(suffix, minutes, unit="kWh"):
    return f"200,QQ01,E1B1,1,{suffix},N1,M1,{unit},{minutes},"


def build_day(date, values, quality="A", updated="20240301000000"):
    return f"300,{date},{','.join(map(str, values))},{quality},,,{updated},"


def build_nem12(*records):
    return "\n".join(["100,NEM12,202403010900,MDP,RET", *records, "900"])


@pytest.mark.parametrize("pack", [str, lambda text: build_zip({"meter.csv": text})])
def test_parse_nem12_follows_channels_and_interval_changes(pack):
    text = build_nem12(
        build_channel("E1", 30),
        build_day(20240210, range(48)),
        build_channel("E1", 15),
        build_day(20240211, range(96)),
        build_channel("B1", 30),
        build_day(20240210, [1.125] * 48),
    )
    parsed = parse_input(pack(text))
    values = parsed.to_frame().set_index(["variable", "time"])["value"]
    assert (list_labels(parsed), parsed.timezone, len(values)) == (
        [("QQ01", "B1"), ("QQ01", "E1")],
        "+10:00",
        192,
    )
    assert values["E1"].loc[["2024-02-10 23:30+10:00", "2024-02-11 00:15+10:00"]].tolist() == [47, 1]
    assert set(values["B1"]) == {1.125}


def test_parse_nem12_drops_null_intervals_and_superseded_days():
    text = build_nem12(
        build_channel("E1", 30),
        build_day(20240210, [2] * 48, "V", updated="20240302000000"),
        "400,1,2,A,,",
        "400,3,48,N,,",
        build_day(20240210, [1] * 48),
        build_day(20240211, [0] * 48, "N"),
    )
    assert list_points(parse_input(text)) == [("2024-02-09 14:00", 2), ("2024-02-09 14:30", 2)]


@pytest.mark.parametrize("value_count", [40, 47, 49, 96])
def test_parse_nem12_reports_day_with_wrong_value_count(value_count):
    days = build_day(20240210, [1] * 48), build_day(20240211, [2] * value_count)
    parsed = parse_input(build_nem12(build_channel("E1", 30), *days))
    assert (len(list_points(parsed)), [problem.line for problem in parsed.issues]) == (48, [4])


def test_parse_nem12_rejects_change_of_unit():
    first, second = (build_day(date, [1] * 48) for date in (20240210, 20240211))
    with pytest.raises(DataError, match=r"line 5: .* from 'kwh' to 'wh'"):
        parse_input(build_nem12(build_channel("E1", 30), first, build_channel("E1", 30, "Wh"), second))


def test_parse_nem12_keeps_other_values_of_day_with_invalid_cell():
    text = build_nem12(build_channel("E1", 30), build_day(20240210, ["x", *[1] * 47]))
    parsed = parse_input("sep=,\n" + text.replace(",", ", "))
    assert len(list_points(parsed)) == 47
    assert str(parsed.issues[-1]) == "line 4, column 'interval 1': 'x' is not a number"
