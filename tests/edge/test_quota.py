"""Eviction on a filling card, and the data volume check."""

import shutil
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from apetrap.errors import InputError
from apetrap.settings import CardSettings
from apetrap.storage.card import Card
from apetrap.storage.quota import EVICTION_STAGES, DiskQuota, require_volume
from apetrap.storage.tracks import read_track
from synthetic.cards import create_synthetic_track


@pytest.fixture
def card(tmp_path, monkeypatch):
    """A card on an emulated 2 MB disk."""

    def get_disk_usage(_):
        used_bytes = sum(path.stat().st_size for path in tmp_path.rglob("*.zip"))
        return SimpleNamespace(free=2_000_000 - used_bytes)

    monkeypatch.setattr(shutil, "disk_usage", get_disk_usage)
    return Card.open_or_create(tmp_path)


def test_eviction_follows_stage_order_and_keeps_identified_tracks(card):
    quota, stages = DiskQuota(card, CardSettings(reserve_mb=1)), []
    for index in range(60):
        quota.store_track(create_synthetic_track(index, None if index % 2 else "Taï"))
        tracks = [read_track(path) for path in card.find_track_files()]
        stages.append(EVICTION_STAGES.index(quota.eviction_stage))
        if stages[-1] >= 2:
            assert not any(track.context_jpeg for track in tracks)
        if stages[-1] == 3:
            assert all(track.record.individual for track in tracks)
        else:
            assert all(len(track.crop_jpegs) == 10 for track in tracks)
    assert list(dict.fromkeys(stages)) == [0, 1, 2, 3]
    assert sorted(track.record.start_s for track in tracks) == list(range(0, 60, 2))
    assert {len(track.crop_jpegs) for track in tracks} == {1, 10}
    for track in tracks:
        assert (
            track.crop_jpegs[0] == create_synthetic_track(int(track.record.start_s)).crop_jpegs[0]
        )


def test_eviction_stops_once_reserve_is_free(card):
    paths = [card.store_track(create_synthetic_track(index)) for index in range(3)]
    reserve_mb = (shutil.disk_usage(card.directory).free + 1000) / 1e6
    DiskQuota(card, CardSettings(reserve_mb=reserve_mb)).store_track(create_synthetic_track(9))
    assert sum(read_track(path).context_jpeg is None for path in paths) == 1


def test_eviction_skips_corrupt_file(card):
    card.store_track(create_synthetic_track(0)).write_bytes(b"corrupt")
    assert DiskQuota(card, CardSettings(reserve_mb=3)).store_track(create_synthetic_track(1))


@pytest.mark.parametrize("restart", [False, True])
def test_quota_rejects_only_unknown_tracks(card, restart):
    settings = CardSettings(unknown_quota_mb=0.1, reserve_mb=0.1)
    quota, results = DiskQuota(card, settings), []
    for index, name in enumerate([None, None, None, "Taï"]):
        quota = DiskQuota(card, settings) if restart else quota
        results.append(quota.store_track(create_synthetic_track(index, name)))
    assert results == [True, True, False, True]


@pytest.mark.parametrize(("name", "message"), [("volume/card", "not mounted"), ("card", "not on")])
def test_require_volume_rejects_path_outside_mounted_volume(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        require_volume(tmp_path / name, CardSettings(volume=str(tmp_path / "volume")))


def test_full_card_evicts_least_probable_tentative_tracks_and_reports_them(card):
    deleted, probabilities = [], [0.3, 0.9, 0.2, 0.6, 0.8, 0.4]

    def create_tentative_track(index, probability):
        track = create_synthetic_track(index, None)
        record = replace(track.record, tentative=True, enrolled_probability=probability)
        return replace(track, record=record, crop_jpegs=track.crop_jpegs[:1], context_jpeg=None)

    for index, probability in enumerate(probabilities):
        card.store_track(create_tentative_track(index, probability))
    reserve_mb = (shutil.disk_usage(card.directory).free + 1000) / 1e6
    quota = DiskQuota(card, CardSettings(reserve_mb=reserve_mb), on_delete=deleted.append)
    assert not quota.store_track(create_tentative_track(10, 0.15))
    assert quota.store_track(create_tentative_track(11, 0.5))
    for index in range(20, 28):
        assert quota.store_track(create_synthetic_track(index))
    assert [record.enrolled_probability for record in deleted] == sorted([*probabilities, 0.5])
    assert quota.eviction_stage == "tentative tracks"
    assert [read_track(path).record.status for path in card.find_track_files()] == ["named"] * 8
