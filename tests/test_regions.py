import shutil
import socket
import tomllib
from types import SimpleNamespace

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import from_matvec
from nilearn import datasets
from nilearn.image import resample_img
from scipy.spatial.transform import Rotation
from support import REFERENCE, only, read_json, read_tsv

import bidsrl
from bidsrl.core.grid import Grid
from bidsrl.inputs.atlases import in_nilearn_cache, read_atlas
from bidsrl.inputs.freesurfer import read_aseg, read_volume_table, read_volumes
from bidsrl.inputs.segmentation import carry, find_segmentation
from bidsrl.pipeline.region_plan import RegionReader
from bidsrl.regions.definitions import place
from bidsrl.regions.masks import Mask, Sphere, millimetres
from bidsrl.regions.summaries import first_component
from bidsrl.study import Study

MNI_2009 = Grid((97, 115, 97), from_matvec(2 * np.eye(3), [-96.5, -132.5, -78.5]))
TIAN = """atlases.tian.image = "tpl-MNI152NLin2009cAsym_res-02_atlas-TianS1_dseg.nii.gz"
[regions]
"""
ASEG = """# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, 1500000.0, mm^3
# Measure SegmentedTotalIntraCranialVol, sTIV, Segmented Total Intracranial Volume, 0, mm^3
# ColHeaders Index SegId NVoxels Volume_mm3 StructName
1 18 1 1500.5 Left-Amygdala
2 54 1 1600.5 Right-Amygdala
"""


@pytest.mark.parametrize("folder", sorted((REFERENCE / "eigenvariate").iterdir()), ids=lambda folder: folder.name)
def test_eigenvariate_equals_spm(folder):
    data, expected = read_tsv(folder / "data.tsv"), read_json(folder / "expected.json")
    np.testing.assert_allclose(bidsrl.eigenvariate(data), expected["eigenvariate"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(first_component(data).weights, expected["voxel_weights"], rtol=0, atol=1e-6)
    assert first_component(data).variance_explained == pytest.approx(expected["variance_explained"], abs=1e-6)


def test_a_mask_stays_on_its_side_of_the_brain(real_data):
    # The two spaces store x in opposite directions.
    name = "atlases/tpl-MNI152NLin{}Asym_res-02_atlas-TianS1_dseg.nii.gz"
    source, target = (nibabel.load(real_data / name.format(space)) for space in ("6", "2009c"))
    voxels = Mask.of(source.get_fdata() == 2, Grid.of(source)).on(Grid.of(target))
    assert len(voxels) == 350
    centre = millimetres(voxels, Grid.of(target)).mean(axis=0)
    np.testing.assert_allclose(centre, [24, -4, -19], atol=1.5)


@pytest.mark.parametrize(
    ("folder", "participant", "expected"),
    [
        ("fs5.3", "sub-01", [1001.3, 1504.0, 1154584.239427]),
        ("fs6.0", "sub-bert", [1570.2, 1488.4, 1602572.131295]),
        ("fs7.0", "sub-soichi", [1549.1, 1665.5, 1420434.160521]),
    ],
)
def test_real_freesurfer_volumes(real_data, folder, participant, expected):
    volumes, notes = read_volumes(real_data / "freesurfer" / folder, [participant, "sub-0"], {})
    assert volumes.loc[participant, ["volume_amygdala_left", "volume_amygdala_right", "icv"]].tolist() == expected
    assert volumes.loc[participant, "volume_thalamus_left"] > 5000
    assert [note.participant for note in notes] == ["sub-0"]


def test_head_size_is_etiv_and_volumes_are_positive(tmp_path):
    (file := tmp_path / "aseg.stats").write_text(ASEG)
    assert read_aseg(file)["icv"] == 1.5e6
    file.write_text(ASEG.replace("1600.5", "0.0"))
    with pytest.raises(bidsrl.InputError, match=r"row 5: volume_amygdala_right is '0\.0'"):
        read_aseg(file)


def test_volume_tables_give_what_aseg_stats_does(real_data):
    folder = real_data / "freesurfer"
    table = read_volume_table(folder / "fs6.0/aseg.volume.table", ["sub-bert"], {})[0]
    pd.testing.assert_frame_equal(table, read_volumes(folder / "fs6.0", ["sub-bert"], {})[0], check_like=True)
    people = read_tsv(folder / "ds002790/participants.tsv")["participant_id"].tolist()
    table, notes = read_volume_table(only(folder, "ds002790/data*.tsv"), [*people, "sub-0"], {})
    assert table.loc["sub-0001", ["volume_amygdala_left", "volume_amygdala_right"]].tolist() == [1577.7, 1467.3]
    assert (len(table), [note.participant for note in notes]) == (226, ["sub-0"])


def test_subjects_go_by_session_and_nuclei_are_read_in_both_forms(tmp_path):
    for number, name in enumerate(
        ["sub-1_ses-pre", "sub-1_ses-post", "1", "sub-10", "sub-1_ses-pre.long.1", "2_ses-a"], 1
    ):
        (tmp_path / name / "stats").mkdir(parents=True)
        (tmp_path / name / "stats/aseg.stats").write_text(ASEG.replace("1500.5", str(number)))

    def chosen(participant, *sessions):
        volumes = read_volumes(tmp_path, [participant], {participant: sessions})[0]
        return volumes["volume_amygdala_left"].item() if len(volumes) else None

    assert [chosen("sub-1", *own) for own in (["post"], ["pre", "post"], [None])] == [2, 3, 3]
    assert (chosen("sub-2", "b"), chosen("sub-3")) == (6, None)
    shutil.rmtree(tmp_path / "1")
    assert "several: sub-1_ses-post, sub-1_ses-pre." in read_volumes(tmp_path, ["sub-1"], {})[1][0].text

    (tmp_path / "sub-10/mri").mkdir()
    (tmp_path / "sub-10/mri/lh.amygNucVolumes-T1.v21.txt").write_text("Lateral-nucleus 650.5\nWhole_amygdala 1700\n")
    (tmp_path / "sub-10/stats/amygdalar-nuclei.rh.T1.v21.stats").write_text("# Nuclei\n1 1 0 48.25 Central-nucleus\n")
    assert read_volumes(tmp_path, ["sub-10"], {})[0].iloc[0, 3:].to_dict() == {
        "volume_amygdala_lateral_nucleus_left": 650.5,
        "volume_amygdala_whole_left": 1700,
        "volume_amygdala_central_nucleus_right": 48.25,
    }


def planned(folder, text, grid=MNI_2009, space="MNI152NLin2009cAsym"):
    """The voxels of a study file's regions."""
    study, scan = Study.model_validate(tomllib.loads(text)), SimpleNamespace(grid=grid, space=space, native=False)
    reader = RegionReader(folder, scan)
    return place(reader.regions(study.regions, reader.atlases(study.atlases)), grid)


def test_atlases_spheres_unions_and_bounds(real_data):
    found = planned(
        real_data / "atlases",
        f"""{TIAN}
        right = {{ atlas = "tian", labels = "amy-rh" }}
        left = {{ atlas = "tian", labels = 10 }}
        both = {{ atlas = "tian", labels = "AMY-*" }}
        united = {{ union = ["right", "left"] }}
        front = {{ union = "both", where = "y > -4 & x > 0" }}
        ball = {{ centre = [24, -4, -20], radius = 6 }}
        overlap = {{ centre = [24, -4, -20], radius = 6, within = "front" }}
        """,
    )
    assert (len(found["right"]), len(found["left"]), len(found["both"])) == (380, 395, 775)
    assert found["united"].tolist() == found["both"].tolist()
    x, y, z = nibabel.affines.apply_affine(MNI_2009.affine, np.indices(MNI_2009.shape).reshape(3, -1).T).T
    ball = np.flatnonzero((x - 24) ** 2 + (y + 4) ** 2 + (z + 20) ** 2 <= 36)
    assert found["front"].tolist() == [voxel for voxel in found["right"] if y[voxel] > -4]
    assert found["ball"].tolist() == ball.tolist()
    assert found["overlap"].tolist() == sorted(set(ball) & set(found["front"])) != []


@pytest.mark.parametrize("seed", range(5))
def test_any_mask_lands_where_nilearn_puts_it(seed):
    random = np.random.default_rng(seed)
    turn = Rotation.from_rotvec(random.normal(0, 0.4, 3)).as_matrix() * random.choice([-3.1, 1.3, 2.2], 3)
    source = nibabel.Nifti1Image(
        np.pad(random.random((7, 8, 9)) < 0.6, 2).astype(np.uint8), from_matvec(turn, random.normal(0, 9, 3))
    )
    target = Grid((30, 32, 28), from_matvec(np.diag([-2, 2, 2.5]), [30, -30, -35]))
    expected = resample_img(source, target.affine, target.shape, "nearest").get_fdata()
    assert (
        Mask.of(source.get_fdata() > 0, Grid.of(source)).on(target).tolist() == np.flatnonzero(expected).tolist() != []
    )


def test_a_thresholded_map_keeps_its_large_clusters(tmp_path):
    volume = np.zeros(MNI_2009.shape, np.float32)
    volume[10:13, 10:13, 10:13], volume[13, 13, 12], volume[40, 40, 40:43], volume[50:60, 50:60, 50] = 4, 5, 9, 2
    MNI_2009.image(volume).to_filename(tmp_path / "t.nii")
    assert len(planned(tmp_path, 'regions.a = { mask = "t.nii", above = 3.1, min_size = 20 }')["a"]) == 28


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a = { atlas = "tian", labels = "AMY_rh" }', "Did you mean 'AMY-rh'"),
        ('a = { atlas = "tian", labels = 17 }', "No voxel of the atlas has the label 17"),
        ('a = { atlas = "tian", labels = 2, where = "x < 0" }', "covers no voxel"),
        ('a = { atlas = "tian", labels = 2, where = "w < 0" }', "no column 'w'"),
        ("a = { centre = [0, 0, 300], radius = 5 }", "covers no voxel"),
        ("a = { centre = [0, 0, 0] }", "needs a `radius`"),
        ('a = { centre = [0, 0, 0], radius = 5, atlas = "tian" }', "exactly one of"),
        ("a = { centre = [0, 0, 0], radius = 5, p = 0.01 }", "`p` does not go with `centre`"),
        ('a = { union = "a" }', "No region above it is named 'a'"),
        ('a = { segmentation = "Amygdala" }', "Did you mean 'Left-Amygdala'"),
        ('a = { mask = "tpl-MNI152NLin6Asym_res-02_atlas-TianS1_dseg.nii.gz" }', "in the space MNI152NLin6Asym"),
    ],
)
def test_doubtful_regions_are_refused(real_data, text, message):
    with pytest.raises(bidsrl.InputError, match=message):
        planned(real_data / "atlases", TIAN + text)


def test_a_mask_on_another_templates_grid_needs_the_studys_word(real_data, tmp_path):
    shutil.copy(only(real_data, "atlases/*6Asym*Tian*"), tmp_path / "mine.nii.gz")
    with pytest.raises(bidsrl.InputError, match="in the space MNI152NLin6Asym"):
        planned(tmp_path, 'regions.a = { mask = "mine.nii.gz", above = 15 }')
    assert len(
        planned(tmp_path, 'regions.a = { mask = "mine.nii.gz", above = 15, space = "MNI152NLin2009cAsym" }')["a"]
    )


def test_nilearns_cache_is_read_as_nilearn_reads_it(tmp_path, monkeypatch):
    monkeypatch.setenv("NILEARN_DATA", str(tmp_path))
    labelled = nibabel.Nifti1Image(np.arange(3, dtype=np.int16).reshape(3, 1, 1), np.eye(4))
    cases = {
        "HarvardOxford-sub-maxprob-thr25-2mm": (
            "fsl/data/atlases/HarvardOxford/HarvardOxford-sub-maxprob-thr25-2mm.nii.gz",
            "fsl/data/atlases/HarvardOxford-Subcortical.xml",
            '<atlas><label index="0" x="1">Left Amygdala </label><label index="1" x="2">Right Amygdala</label></atlas>',
            lambda: datasets.fetch_atlas_harvard_oxford("sub-maxprob-thr25-2mm", verbose=0),
        ),
        "Schaefer2018_100Parcels_7Networks_2mm": (
            "schaefer_2018/Schaefer2018_100Parcels_7Networks_order_FSLMNI152_2mm.nii.gz",
            "schaefer_2018/Schaefer2018_100Parcels_7Networks_order.txt",
            "1\tLH_Vis_1\t120\t18\t131\t0\n2\tLH_Vis_2\t120\t18\t132\t0\n",
            lambda: datasets.fetch_atlas_schaefer_2018(100, resolution_mm=2, verbose=0),
        ),
        "AAL3": (
            "aal_3v2/AAL3/AAL3v1.nii",
            "aal_3v2/AAL3/AAL3v1.xml",
            "<a><label><index>1</index><name>Insula_L</name></label><label><index>2</index><name>R</name></label></a>",
            lambda: datasets.fetch_atlas_aal("3v2", verbose=0),
        ),
    }
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("nothing may be downloaded"))
    for name, (image, table, text, fetch) in cases.items():
        with pytest.raises(bidsrl.InputError, match="not in nilearn's cache"):
            in_nilearn_cache(name)
        (tmp_path / image).parent.mkdir(parents=True)
        labelled.to_filename(tmp_path / image)
        (tmp_path / table).write_text(text)
        *files, space = in_nilearn_cache(name)
        theirs = fetch()
        assert (read_atlas(*files).names, space) == (dict(enumerate(theirs.labels[1:], 1)), theirs.template)


@pytest.mark.parametrize("source", ["fmriprep", "freesurfer"])
def test_a_segmentation_is_carried_as_itk_would(tmp_path, source):
    """Each point of the maps takes the label that was put where ITK sends that point."""
    case, anat = read_json(REFERENCE / "transforms/expected.json"), tmp_path / "sub-1/ses-a/anat"
    anat.mkdir(parents=True)
    shutil.copy(REFERENCE / "transforms/warp.h5", anat / "sub-1_ses-a_from-T1w_to-MNI_mode-image_xfm.h5")
    shutil.copy(REFERENCE / "transforms/affine.txt", anat / "sub-1_ses-a_from-fsnative_to-T1w_mode-image_xfm.txt")
    own = Grid((130, 130, 130), from_matvec([[-1, 0, 0], [0, 0, 1], [0, -1, 0]], [65, -65, 65]))
    labels = np.zeros(own.shape, np.int16)
    for label, point in enumerate(case["after_warp" if source == "fmriprep" else "after_both"], 1):
        labels.flat[Sphere(tuple(point), 2).on(own)] = label
    if source == "fmriprep":
        own.image(labels).to_filename(anat / "sub-1_ses-a_desc-aseg_dseg.nii.gz")
    else:
        (tmp_path / "freesurfer/sub-1/mri").mkdir(parents=True)
        nibabel.MGHImage(labels, own.affine).to_filename(tmp_path / "freesurfer/sub-1/mri/aseg.mgz")
    grid, mask = Grid((80, 80, 60), from_matvec(np.eye(3), [-40, -50, -30])), tmp_path / "x_desc-brain_mask.nii"
    voxels = [Sphere(tuple(np.round(point)), 0.1).on(grid).item() for point in case["points"]]
    grid.mask_image(voxels[:6]).to_filename(mask)  # the others count against a region's coverage
    scan = SimpleNamespace(mask=mask, space="MNI", run=SimpleNamespace(participant="sub-1", session="b"))
    carried = carry(find_segmentation(scan, tmp_path, tmp_path / "freesurfer"), mask)
    assert carried.flat[voxels].tolist() == list(range(1, 13))
    scan.space = "other"
    assert find_segmentation(scan, tmp_path, tmp_path / "freesurfer") is None

    # Another session's warp starts from another image.
    (later := tmp_path / "sub-1/ses-b/anat").mkdir(parents=True)
    (later / "sub-1_ses-b_from-T1w_to-other_mode-image_xfm.h5").touch()
    assert find_segmentation(scan, tmp_path, tmp_path / "freesurfer") is None
