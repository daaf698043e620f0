from concurrent.futures import ThreadPoolExecutor

import pytest

from ssa_kernels.errors import LimitError, ModelError, UnsupportedModelError
from ssa_kernels.model.network import Kind
from ssa_kernels.readers import limits
from tests.support.data import EXAMPLES, data_path, example
from tests.support.networks import Read

DECAY = "A => ; 2*A; A = 3\n"


def test_modules_are_instantiated():
    model = Read(
        """model decay(S)
          S => ; k*S; k = 1
        end
        model *main()
          species X = 10, Y = 20
          a: decay(X); b: decay(Y); b.k = 3
        end"""
    )
    assert model.network.name == "main"
    assert model.changes() == [{"X": -1}, {"Y": -1}]
    assert model.rates() == [10, 60]


def test_species_in_no_compartment_are_plain_counts():
    model = Read(DECAY)
    assert (model.network.name, model.names) == ("", ["A"])
    assert model.meaning()[1][0][0] == "2*A"


def test_a_trigger_that_holds_from_the_start_gets_a_warning():
    assert "does not fire: E." in Read(DECAY + "E: at time >= 0: A = 5").warnings
    assert Read(DECAY + "E: at time >= 0, t0=false: A = 5").warnings == ""


@pytest.mark.parametrize("count", [16_777_217, 3_000_000_001, 10**15 + 1, 2**53])
def test_large_counts_keep_every_digit(count):
    model = Read(f"=> X; {count}*k; k = 1; X = {count}")
    assert model.initial("X") == model.rates()[0] == count


@pytest.mark.parametrize(
    "statement",
    [
        'import "{}"',
        'IMPORT "{}"',
        'k = 1; import"{}"',
        '/* a */import /* b */ "{}"',
        '#\rimport "{}"',
    ],
)
def test_import_is_refused(statement, tmp_path):
    other = tmp_path / "other.ant"
    other.write_text(DECAY)
    with pytest.raises(UnsupportedModelError, match=r"line \d: 'import' would open a file"):
        Read(statement.format(other) + "\n" + DECAY)


@pytest.mark.parametrize(
    "text",
    [
        "# import is slow, café\n" + DECAY,
        '// import "x"\n' + DECAY + "/* import\n é */",
        "A => ; 2 /* nuclear\nimport */ *A; A = 3",
        DECAY + 'A is "import # of é"',
        "import_rate = 2; nuclear_import: A => ; import_rate*A; A = 3",
        "model m\n" + DECAY + "A notes ```\nnuclear import, é\n```\nend",
    ],
)
def test_prose_may_say_anything(text):
    assert Read(text).rates() == [6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DECAY + "\nk = (", "line 3: syntax error"),
        (DECAY + "k = 2 \N{MINUS SIGN} 1", "line 2.*character '\N{MINUS SIGN}'"),
        ("time,A\n0,1", "not SBML, a BioNetGen network or valid Antimony"),
        (f"model m()\n{DECAY}part: m()", "'m' contains itself"),
        ("", "no reactions"),
    ],
)
def test_errors_leave_the_library_usable(text, message):
    with pytest.raises(ModelError, match=message):
        Read(text)
    assert Read(DECAY).rates() == [6]


def test_threads_do_not_share_a_model():
    with ThreadPoolExecutor(4) as pool:
        rates = list(pool.map(lambda k: Read(f"=> A; {k}; A = 0").rates()[0], range(16)))
    assert rates == list(range(16))


TOO_LARGE = {
    "nesting": "=> A; " + "(" * 5000 + "1" + ")" * 5000,
    "characters in a statement": "=> A; " + "1 + " * 30_000 + "1",
    "reactions in Antimony; convert it to SBML": DECAY * (limits.MAX_ANTIMONY_REACTIONS + 1),
    "statements": "k = 1\n" * (limits.MAX_ANTIMONY_STATEMENTS + 1),
    "submodels": f"model m0()\n{DECAY}end\n"
    + "".join(f"model m{i + 1}()\na: m{i}(); b: m{i}()\nend\n" for i in range(40)),
}


@pytest.mark.parametrize("message", TOO_LARGE)
def test_limits(message):
    with pytest.raises(LimitError, match=message):
        Read(TOO_LARGE[message])


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ant")), ids=lambda path: path.stem)
def test_examples_describe_themselves_and_load_without_warnings(path):
    description = path.read_text().splitlines()[0]
    assert description.startswith("# ") and description.endswith(".")
    assert Read(path.read_bytes()).warnings == ""


def test_ccasr_is_driven_by_light():
    model = Read(example("ccasr"))
    assert model.variables["light"].kind is Kind.PARAMETER
    assert model.rates(light=1, H=45, F=10) == pytest.approx([0.04, 0.04, 1, 0.45, 0.5, 0.1])


def test_vilar_is_the_published_model():
    ours = Read(example("vilar"))
    published = Read(data_path("models", "vilar2002_oscillator.xml").read_bytes())
    state = {name: 2 + index for index, name in enumerate(ours.names[:9])}
    assert ours.changes() == published.changes()
    assert ours.rates(**state) == pytest.approx(published.rates(**state))
    assert all(ours.initial(name) == published.initial(name) for name in state)
