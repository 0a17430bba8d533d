import nibabel
import numpy as np
import pytest
from support import REFERENCE, read_json, read_tsv

import bidsrl
from bidsrl.core.grid import Grid
from bidsrl.inputs.freesurfer import read_aseg, read_volumes
from bidsrl.regions.masks import Mask, millimetres
from bidsrl.regions.summaries import first_component


@pytest.mark.parametrize("folder", sorted((REFERENCE / "eigenvariate").iterdir()), ids=lambda folder: folder.name)
def test_eigenvariate_equals_spm(folder):
    data, expected = read_tsv(folder / "data.tsv"), read_json(folder / "expected.json")
    np.testing.assert_allclose(bidsrl.eigenvariate(data), expected["eigenvariate"], rtol=0, atol=1e-6)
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
    text = """# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, 1500000.0, mm^3
# Measure SegmentedTotalIntraCranialVol, sTIV, Segmented Total Intracranial Volume, 0, mm^3
# ColHeaders Index SegId NVoxels Volume_mm3 StructName
1 18 1 1500.5 Left-Amygdala
2 54 1 1600.5 Right-Amygdala
"""
    (file := tmp_path / "aseg.stats").write_text(text)
    assert read_aseg(file)["icv"] == 1.5e6
    file.write_text(text.replace("1600.5", "0.0"))
    with pytest.raises(bidsrl.InputError, match=r"row 5: volume_amygdala_right is '0\.0'"):
        read_aseg(file)
