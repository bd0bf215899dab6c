"""Files as people really have them read as clean ones do, or are refused with the cause."""

import unicodedata
import zipfile

import numpy as np
import pytest
from PIL import Image

import noisebound as nb
from noisebound.data.backbones import Backbone
from noisebound.fitting import classes, items, pictures

ROWS = [(f"images/{k}.png", ["cat", "NA", "crème, brûlée"][k % 3]) for k in range(15)]


@pytest.fixture
def table(tmp_path):
    (tmp_path / "images").mkdir()
    for path, _ in ROWS:
        Image.new("RGB", (4, 4)).save(tmp_path / path)

    def read(text, **columns):
        (tmp_path / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return items.read(tmp_path / "labels.csv", **columns)

    return read


def body(pattern='{path},"{label}"\n'):
    return "".join(pattern.format(path=p, back=p.replace("/", "\\"), label=label) for p, label in ROWS)


@pytest.mark.parametrize(
    "text",
    [
        "path,label\n" + body(),
        body(),
        "path;label\n" + body("{path};{label}\n"),
        "label\tpath\n" + body("{label}\t{path}\n"),
        "\ufeffpath,label\r\n" + body('{path},"{label}"\r\n'),
        "path,label\r" + body('{path},"{label}"\r'),
        "\n,\npath,label\n\n" + body('{path},"{label}"\n,\n'),
        "My pets, spring\nMy pets,\n\npath,label\n" + body(),
        "sep=;\n PATH ; Label \n" + body(" {path} ; {label} \n"),
        ",file,note,Class Name,\n" + body('7,{back},x,"{label}",\n'),
        "image,species\n" + unicodedata.normalize("NFD", body()),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(table, tmp_path, text):
    found = table(text)
    assert found.inputs == [tmp_path / path for path, _ in ROWS] and not found.faults
    assert found.labels == [label for _, label in ROWS]
    assert found.names[0] == ("images\\0.png" if "\\" in text else "images/0.png")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,first,second\n" + body("{path},a,b\n"), "'first' or 'second': say which with label_column"),
        ("path,label,true label\n" + body("{path},a,b\n"), "'label' or 'true label': say which with label_column"),
        ("image,mask,label\n" + body("{path},{path},b\n"), "'image' or 'mask': say which with path_column"),
        ("path,label\n" + body("{path},{label}\n"), "line 4 .* more than 2 cells"),
        ('path,label\nimages/0.png,"cat\n' + body("{path},cat\n"), "never closed"),
        (("path,label\n" + body()).encode("cp1252"), "not UTF-8"),
        (("path,label\n" + body()).encode("utf-16"), "not UTF-8"),
        ("path,label\n", "no row with both"),
        ("path,label\n" + body("elsewhere/{path},cat\n"), "no image in .* exists"),
    ],
)
def test_a_doubtful_csv_is_refused_with_the_cause(table, text, message):
    with pytest.raises(nb.InputError, match=message):
        table(text)


def test_the_named_parameters_settle_the_columns(table):
    text = "image,mask, First ,second\n" + body("{path},no.png,a,b\n")
    assert set(table(text, path_column="IMAGE", label_column="first").labels) == {"a"}
    with pytest.raises(nb.InputError, match="did you mean 'second'"):
        table(text, path_column="image", label_column="secnd")


def test_rows_that_cannot_be_used_are_listed(table, tmp_path):
    (tmp_path / "text.png").write_text("not a picture")
    found = table("path,label\n,cat\nimages/0.png,\nimages/1.png\ngone.png,cat\ntext.png,cat\n" + body())
    assert [found.faults[row][:12] for row in range(5)] == [
        "no path on l",
        *["no label"] * 2,
        "no such file",
        "not an image",
    ]
    assert len(found.kept()) == len(ROWS)


def test_a_folder_passes_over_clutter_and_lists_other_strays(tmp_path):
    for name in ("cat/a.JPG", "cat/more/b.png", "dog/c.PNG", "dog/.ipynb_checkpoints/c.png", "loose.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(tmp_path / name)
    for name in (".DS_Store", "cat/.DS_Store", "cat/Thumbs.db", "cat/._a.JPG", "dog/notes.txt"):
        (tmp_path / name).write_text("x")
    found = items.read(tmp_path)
    assert [(found.names[row], found.labels[row]) for row in found.kept()] == [
        (str(tmp_path / name), name[:3]) for name in ("cat/a.JPG", "cat/more/b.png", "dog/c.PNG")
    ]
    assert [found.inputs[row].name for row in sorted(found.faults)] == ["loose.png", "notes.txt"][::-1]


def test_every_kind_of_image_gives_the_features_of_the_plain_one(tmp_path):
    grey = np.random.default_rng(0).integers(1, 255, (12, 18), dtype=np.uint8)
    grey[:3] = 255
    plain = Image.fromarray(grey).convert("RGB")
    clear = np.dstack([np.asarray(plain) * (grey < 255)[..., None], 255 * (grey < 255)]).astype(np.uint8)
    turn = Image.Exif()
    turn[0x0112] = 6
    plain.save(tmp_path / "0.png")
    Image.fromarray(grey).save(tmp_path / "grey.bmp")
    Image.fromarray(grey).convert("P").save(tmp_path / "palette.gif")
    Image.fromarray(clear).save(tmp_path / "transparent.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    plain.convert("CMYK").save(tmp_path / "print.tiff")
    plain.rotate(90, expand=True).save(tmp_path / "turned.png", exif=turn)
    arrays = [grey[None], grey[None, None] / 255, np.asarray(plain)[None], np.stack([grey] * 3)[None] * 1.0]
    inputs = [*sorted(tmp_path.iterdir()), plain, *(items.as_inputs(array)[0] for array in arrays)]
    features, faults = pictures.features_of(inputs, Backbone("pixels", 8))
    assert not faults and features[0].std() > 10 and (features == features[0]).all()


def numbered(labels, merge=None):
    return classes.number(items.read((np.zeros((5 * len(labels), 2)), np.repeat(labels, 5))), merge)


def test_classes_keep_their_names_and_numbers_sort_as_numbers():
    assert numbered(["10", "2", "1"])[0] == ["1", "2", "10"]
    assert numbered([3.0, 1.0, np.nan])[0] == [1, 3]
    assert numbered([b"b", b"NA", b"nan"])[0] == ["b", "NA", "nan"]


@pytest.mark.parametrize("pair", [["cat", "Cat"], ["1", "1.0"]])
def test_labels_that_look_alike_need_a_decision(pair):
    labels = [pair[0], *pair, "dog"]
    with pytest.raises(nb.InputError, match=f"'{pair[0]}', '{pair[1]}' may be one class: set merge_labels"):
        numbered(labels)
    assert numbered(labels, True)[0] == [pair[0], "dog"] and len(numbered(labels, False)[0]) == 3


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.zeros((9, 2)), ["a"] * 9, "at least two classes"),
        (np.zeros((9, 2)), ["a"] * 5 + ["b"] * 4, "fewer of 'b'"),
        (np.zeros((9, 2)), np.eye(9), "not one-hot"),
        (np.full((9, 8, 8), -1.0), range(9), "run from -1"),
        (np.zeros((9, 8, 8, 8)), range(9), "is not images"),
        (np.zeros((9, 2)), np.array([{}] * 9), "never unpickled"),
    ],
)
def test_arrays_that_cannot_work_are_refused(tmp_path, x, y, message):
    np.savez(tmp_path / "data.npz", x=x, y=y)
    with pytest.raises(nb.InputError, match=message):
        nb.fit(tmp_path / "data.npz", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_sizes_past_the_limits_are_refused_before_they_are_read(tmp_path, monkeypatch):
    (tmp_path / "photos" / "cat").mkdir(parents=True)
    Image.new("1", (9000, 9000)).save(tmp_path / "photos" / "cat" / "wide.png")
    with pytest.raises(nb.InputError, match=r"wide\.png has more than 80 million pixels"):
        items.read(tmp_path / "photos")
    with (tmp_path / "long.csv").open("wb") as file:
        file.truncate(201_000_000)
    with pytest.raises(nb.InputError, match="201 MB, and the limit is 200"):
        items.read(tmp_path / "long.csv")
    with zipfile.ZipFile(tmp_path / "data.npz", "w") as archive:
        archive.writestr("x.npy", bytes(2000))
        archive.writestr("y.npy", b"")
    with pytest.raises(nb.InputError, match=r"not a whole \.npz"):
        items.read(tmp_path / "data.npz")
    monkeypatch.setattr(items, "MAX_ARRAY_BYTES", 1000)
    with pytest.raises(nb.InputError, match="unpacks to"):
        items.read(tmp_path / "data.npz")
    with pytest.raises(nb.InputError, match="over the limit"):
        items.read((np.broadcast_to(0, (200_000, 1000)), np.zeros(200_000)))
