"""Scoring CSV files, with `ferrule run` and `ferrule.score_table`."""

import re
import signal
import subprocess
import sys
import threading

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper
from support import ML, parse

import ferrule

SAME = "g (float[N, 3] x) => (y) { y = Identity(x) }"
NAMED = """g (double[N, 1] age, string[N, 1] tree_kind, int32[N] rings) => (a, k, r) {
    a = Identity(age) k = Identity(tree_kind) r = Identity(rings)
}"""
ONE = "g (float[N, 1] x) => (y) { y = Identity(x) }"
TWO = "g (float[N, 2] x) => (y) { y = Identity(x) }"
ANY = "g (float[N, M] x) => (y) { y = Identity(x) }"
TEXT = "g (string[N] text) => (y) { y = Identity(text) }"
LOAN = """g (float[N, 1] age, float[N, 1] income, float[N, 1] debt) => (y) {
    y = Concat<axis = 1>(age, income, debt)
}"""
NUMBERS = "y_0,y_1,y_2\n1.5,-2,1234.5\n0.25,nan,6\n"


@pytest.fixture
def run(cli, tmp_path):
    def call(model, content, *more, status=0, name="rows.csv"):
        onnx.save(parse(model) if isinstance(model, str) else model, tmp_path / "model.onnx")
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(data)
        command = [cli, "run", "model.onnx", "--input", name, *more]
        done = subprocess.run(command, input=data, capture_output=True, cwd=tmp_path, check=False)
        assert done.returncode == status, done.stderr
        call.messages = done.stderr.decode(errors="replace")
        return done.stdout.decode() if status == 0 else call.messages

    return call


@pytest.mark.parametrize(
    "content",
    [
        "a,b,c\n1.5,-2,1234.5\n.25,,6\n",
        "1.5,-2,1234.5\r\n0.25,NA,6",
        "a,b,c\r1.5,-2,1234.5\r0.25,?,6\r",
        "\ufeffa;b;c\r\n1,5;-2;1.234,5\r\n0,25;;6\r\n",
        "a\tb\tc\r\n1,5\t\u22122\t1\u00a0234,5\r\n2,5E-01\t#N/A\t+6\r\n".encode("utf-16"),
        'a,b,c\n"1,5",-2,"1234,5"\n"0,25","",6\n',
        '"a, in cm","b\nper ""day""",c\n 1.5 , "-2" ,"1,234.5"\n0.25,nan,6.0\n',
        "1.5,-2,1234.5\n0.25,-nan,6\n",
        "sep=|\na|b|c\n1.5|-2|1'234.5\n0.25||6\n",
        "  1.5   -2  1234.5 \n  0.25  NaN  6\n",
        "Trees, by kind; measured in 2024\n\na,b,c\n\n1.5,-2,1234.5\n\n0.25,,6\n\n\n",
        ";Survey;;;\n;Rows;2;;\n;;;;\n;a;b;c;\n;1,5;-2;1234,5;\n;0,25;;6;\n",
        ",a,b,c\n0,1.5,-2,1234.5\n1,0.25,,6\n",
        ",0,1,2\n0,1.5,-2,1234.5\n1,0.25,,6\n",
        "id,x_2,x_1,x_0\n7,1234.5,-2,1.5\n8,6,,0.25\n",
        "Größe,b,c\n1.5,-2,1234.5\n0.25,,6\n".encode("utf-32"),
    ],
)
def test_a_table_of_numbers_in_each_form(run, content):
    assert run(SAME, content) == NUMBERS
    assert "1 row hold NaN" in run.messages


def test_columns_are_matched_by_name(run):
    content = 'All trees: age and rings\nRings;note;Tree kind;AGE\n7;x;"ash; 1.5";0,1\n-1e3;;;\n'
    assert run(NAMED, content) == 'a,k,r\n0.1,"ash; 1.5",7\nnan,"",-1000\n'
    assert run(NAMED, "p,q,r\n3,oak,1\n", "--columns", "r,q,p") == "a,k,r\n1,oak,3\n"
    for names in ('["b", "c, d", "a"]', 'b,"c, d",a'):
        model = parse(SAME)
        helper.set_model_props(model, {"feature_names": names})
        assert run(model, 'a,b,"c, d",target\n1,2,3,yes\n').endswith("\n2,3,1\n")
        assert run(model, "1,2,3\n").endswith("\n1,2,3\n")
        assert 'no column "c, d"' in run(model, "a,b,c\n1,2,3\n", status=1)


def test_the_last_column_may_be_wanted_by_its_empty_name(run):
    assert run(SAME, "a,b,\n1,2,\n4,5,6\n", "--columns", "a,b,").endswith("\n1,2,nan\n4,5,6\n")


def test_one_column_does_not_answer_to_two_names(run):
    message = run(TWO, "a+,b\n1,2\n", "--columns", "A+,A-", status=1)
    assert 'line 1: the column "a+" may be "A+" or "A-"' in message
    assert run(TWO, "A-,a+\n1,2\n", "--columns", "A+,A-").endswith("\n2,1\n")
    assert run(TWO, "a,b\n1,2\n", "--columns", "A,A").endswith("\n1,1\n")


STARTS = "the table is taken to start at line"
COUNTS = "line 1 only counts the columns"


@pytest.mark.parametrize(
    ("model", "content", "rows", "notice"),
    [
        # An index is not fed.
        (ONE, ",years\n0,5\n1,12\n", "5 12", ""),
        (ONE, "Staff\nMarch\nDraft\n,years\n0,5\n", "5", f"{STARTS} 4"),
        (ANY, ",a,b\n0,1.5,3\n", "1.5,3", ""),
        (TWO, ",Unnamed: 0,a,b\n0,0,1.5,3\n", "1.5,3", ""),
        (TWO, "a,b\n0,7,8\n1,9,3\n", "7,8 9,3", ""),
        # As NumPy and R write headers.
        (LOAN, "# debt income age\n1 2 3\n", "3,2,1", ""),
        (LOAN, "# Made in March\n# debt,income,age\n1,2,3\n", "3,2,1", f"{STARTS} 2"),
        (SAME, "# a b c\n1 2 3\n", "1,2,3", ""),
        (LOAN, "# debt income age\n7 1 2 3\n", "3,2,1", ""),
        (LOAN, '"debt" "income" "age"\n"Ann Lee" 1 2 3\n', "3,2,1", ""),
        (LOAN, "debt\tincome\tage\n1\t7\t8\t9\n2\t4\t5\t6\n", "9,8,7 6,5,4", ""),
        (ONE, '"years"\n"1" 5\n"2" 7\n', "5 7", ""),
        (ONE, "years\n1,5\n2,5\n", "1.5 2.5", ""),
        (LOAN, "debt,income,age\n1,7,8,\n2,4,5,\n", "8,7,1 5,4,2", ""),
        # Titles.
        (ONE, "# My data\n# years\n1.5\n", "1.5", f"{STARTS} 2"),
        (TWO, "My data\na,b\n1.5,2\n", "1.5,2", f"{STARTS} 2"),
        (TWO, "My data,\na,b\n1.5,2\n", "1.5,2", f"{STARTS} 2"),
        (LOAN, "Loans,,\n1,2,3\n", "1,2,3", f"{STARTS} 2"),
        (TEXT, "Exported text\n\ntext\ngood film\nbad\n", "good film bad", f"{STARTS} 3"),
        # Headers of numbers.
        (ANY, "0,1,2,3\n7,0,255,3\n", "7,0,255,3", COUNTS),
        (TWO, "0,1\n0.5,2\n", "0.5,2", COUNTS),
        (SAME, "1,2,3\n4,5,6\n", "1,2,3 4,5,6", ""),
        # Rows of text that hold the column's name.
        (
            TEXT,
            "text\nI liked the text\nit was very nice\n",
            "I liked the text it was very nice",
            "",
        ),
        (TEXT, "id,text\n1,a|text|b\n2,c|d|e\n", "a|text|b c|d|e", ""),
        (TEXT, "Exported text\nid, text\n1, good\n", "good", f"{STARTS} 2"),
        # Rows with no values.
        (ONE, 'a\n""\n1.5\n""\n', "nan 1.5 nan", "2 rows hold NaN"),
        (TEXT, 'text\ngood\n""\nbad\n', 'good "" bad', ""),
        (SAME, "a,b,c\n1,2,3\n,,\n4,5,6\n", "1,2,3 ,, 4,5,6", "line 3 has no values"),
        (SAME, "a,b,c\n,,\n4,5,6\n", ",, 4,5,6", "line 2 has no values"),
        (ONE, "a\n1\n\n2\n", '1 "" 2', "line 3 has no values"),
        (ONE, "a\r\r\n1\r\r\n2\r\r\n", "1 2", ""),
        (ONE, "a\r\r\n1\r\r\n\r\r\n2\r\r\n", '1 "" 2', "line 3 has no values"),
        (ONE, "a\r1\r\r2\r", '1 "" 2', "line 3 has no values"),
        (SAME, "a,b,c\n1,2,3\n\n4,5,6\n,,\n", "1,2,3 4,5,6", ""),
    ],
)
def test_the_rows_are_found_and_each_guess_is_told(run, model, content, rows, notice):
    assert " ".join(run(model, content).splitlines()[1:]) == rows
    assert notice in run.messages
    assert run.messages.count("notice: ") == (1 if notice else 0)


@pytest.mark.parametrize(
    ("model", "content", "flags", "rows"),
    [
        (SAME, "2019,2020,2021\n1.5,2,3\n", ["--header"], ["1.5,2,3"]),
        (SAME, "total,2020,2021\n1.5,2,3\n", ["--header"], ["1.5,2,3"]),
        (ONE, "0\n1,5\n", ["--header"], ["1.5"]),
        (SAME, "0,1,2\n1.5,2,3\n", ["--no-header"], ["0,1,2", "1.5,2,3"]),
        (TEXT, "text\ngood, really\n", ["--no-header"], ["text", '"good, really"']),
        (NAMED, "1.5,oak,3\n", ["--no-header"], ["1.5,oak,3"]),
        (ONE, "0,5\n1,25\n", ["--decimal", ","], ["0.5", "1.25"]),
        (ONE, ",years\n0,5\n", ["--decimal", ","], ["5"]),
        (ONE, "mass, kg\n1,5\n", ["--columns", '"mass, kg"'], ["1.5"]),
    ],
)
def test_flags_settle_a_doubt(run, model, content, flags, rows):
    assert run(model, content, *flags).splitlines()[1:] == rows
    assert run.messages == ""


@pytest.mark.parametrize("flags", [[], ["--header"]])
@pytest.mark.parametrize(
    ("model", "content", "line"),
    [
        (SAME, "a,b,c\nmissing,missing,missing\n1,2,3\n", 2),
        (SAME, "a,b,c\nlow,high,low\n1,2,3\n", 2),
        (SAME, "a,b,c\n1,,3\n\nlow,high,low\n1,2,3\n", 4),
        (TWO, "a,b\n,\nmissing,missing\n1,2\n", 3),
        (TWO, "a,b\n\nlow,high\n\n1,2\n\n3,4\n", 3),
        (TWO, '"a\nin cm",b\nlow,high\n1,2\n', 3),
        (TWO, ",a,b\nfirst,low,high\n1,1,2\n", 2),
        (ONE, "a\nunknown\n1\n2\n", 2),
        (ONE, "age\n\nabsent\n1\n2\n", 3),
        (ONE, "Body mass\n\nUnknown\n1\n2\n", 3),
        (ONE, "My data\n\nbody mass\nno data\n1,5\n", 3),
    ],
)
def test_a_row_of_words_is_not_taken_for_the_header(run, model, content, line, flags):
    message = run(model, content, *flags, status=1)
    assert f"rows.csv: line {line}: " in message
    assert "empty the cells" in message


@pytest.mark.parametrize(
    ("model", "content", "remedy", "rows"),
    [
        (ONE, "My data\nyears\n1.5\n", ["--columns", "years"], ["1.5"]),
        (TWO, "Mass, March\na,b\n1,2\n", ["--columns", "a,b"], ["1,2"]),
        (TWO, "value,value\n1,2\n", ["--header"], ["1,2"]),
    ],
)
def test_a_header_that_may_be_a_row_is_asked_about(run, model, content, remedy, rows):
    assert remedy[0] in run(model, content, status=1)
    assert run(model, content, *remedy).splitlines()[1:] == rows


@pytest.mark.parametrize(
    ("model", "content", "line", "remedy", "rows"),
    [
        # Titles that may be a header or a row.
        (ONE, "My data\n\nyears\n1,5\n", 3, "--skip-lines 2", "1.5"),
        (TWO, "By,Ann\nRows,1\n,\na,b\n1.5,2\n", 2, "--skip-lines 3", "1.5,2"),
        (ONE, "2024\n\nyears\n1.5\n", 3, "--skip-lines 2", "1.5"),
        (TWO, "Measurements, March\n\na,b\n1.5,2\n", 3, "--skip-lines 2", "1.5,2"),
        (SAME, "2024\na,b,c\n1,2,3\n", 1, "--skip-lines 1", "1,2,3"),
        (SAME, "2024,,\na,b,c\n1,2,3\n", 2, "--skip-lines 1", "1,2,3"),
        (SAME, "Export,2024,12\na,b,c\n1,2,3\n", 1, "--skip-lines 1", "1,2,3"),
        (ONE, "1\n2\nx\n3\n", 3, "--skip-lines 2", "3"),
        (TEXT, "review\ngood\ntext\nbad\n", 3, "--skip-lines 2", "bad"),
        (TEXT, "Text\nid,text\n1,a\n", 2, "--skip-lines 1", "a"),
        (TEXT, "Text\nid,text\n1,a\n", 2, "--separator tab", '"id,text" "1,a"'),
        # First lines that may be a header or a row.
        (TWO, "0,1\n1,0\n", 1, "--no-header", "0,1 1,0"),
        (ANY, "0,1,2,3\n4,5,6,7\n", 1, "--no-header", "0,1,2,3 4,5,6,7"),
        (ONE, "0\n1.5\n", 1, "--no-header", "0 1.5"),
        (SAME, "2019,2020,2021\n1,5,3\n", 1, "--no-header", "2019,2020,2021 1,5,3"),
        (SAME, "400,410,420\n1.5,5,3\n", 1, "--no-header", "400,410,420 1.5,5,3"),
        (SAME, "x,2.5,oops\n1,2,3\n", 1, "--header", "1,2,3"),
        (ONE, "<5\n7\n", 1, "--header", "7"),
        (TWO, "a:b\n1:2\n", 1, "--separator :", "1,2"),
    ],
)
def test_an_ambiguous_table_names_the_flag_that_reads_it(run, model, content, line, remedy, rows):
    message = run(model, content, status=1)
    assert re.search(rf"rows.csv: line {line}\b", message)
    assert remedy.split()[0] in message
    assert " ".join(run(model, content, *remedy.split()).splitlines()[1:]) == rows
    assert run.messages == ""


def test_a_row_of_words_under_a_header_with_numbers(run):
    content = "total,2020,2021\nmissing,missing,missing\n1,2,3\n"
    message = run(SAME, content, status=1)
    assert "rows.csv: line 1, " in message
    assert "--header" in message
    message = run(SAME, content, "--header", status=1)
    assert "rows.csv: line 2: " in message
    assert "empty the cells" in message


def test_skipped_lines_may_hold_anything_and_still_count(run):
    content = 'an "open quote\r\n' * 3000 + "a,b\r\n1,2\r\n"
    assert run(TWO, content, "--skip-lines", "3000") == "y_0,y_1\n1,2\n"
    assert "line 3003, " in run(TWO, content + "3,x\r\n", "--skip-lines", "3000", status=1)
    assert "it has no rows" in run(TWO, content, "--skip-lines", "4000", status=1)


@pytest.mark.parametrize(
    "style", [{}, {"sep": "\t"}, {"sep": ";", "decimal": ","}, {"decimal": ","}, {"quoting": 1}]
)
@pytest.mark.parametrize("names", [None, ["a", "b (cm)", "c"]])
def test_what_pandas_writes(tmp_path, style, names):
    x = np.random.default_rng(0).normal(0, 1000, (50, 3)).astype(np.float32)
    x[0, 2] = x[7, 0] = np.nan
    engine, path = ferrule.build(parse(SAME)), tmp_path / "rows.csv"
    for index, header in ((True, True), (False, True), (False, False)):
        pd.DataFrame(x, columns=names).to_csv(path, index=index, header=header, **style)
        np.testing.assert_array_equal(scored_numbers(engine, path), x)


@pytest.mark.parametrize("header", ["", "a,b,c", "a b c", "Made by a script\non two lines"])
@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_what_numpy_writes(tmp_path, header, delimiter):
    x = np.random.default_rng(0).normal(0, 1000, (5, 3)).astype(np.float32)
    np.savetxt(tmp_path / "rows.txt", x, delimiter=delimiter, header=header)
    engine = ferrule.build(parse(SAME))
    np.testing.assert_array_equal(scored_numbers(engine, tmp_path / "rows.txt"), x)


def scored_numbers(engine, path):
    text = ferrule.score_table(engine, path, on_notice=lambda _: None)
    return np.loadtxt(text.splitlines(), np.float32, delimiter=",", skiprows=1)


def test_flags_that_contradict_each_other(run):
    for other in (["--header"], ["--columns", "a,b,c"]):
        assert "excludes" in run(SAME, "1,2,3\n", "--no-header", *other, status=2)


def test_a_row_of_totals_is_a_row_like_any_other(run):
    content = "id,age,tree_kind,rings\n1,2,oak,3\nTotal:,2,,3\n"
    assert run(NAMED, content, "--keep", "id") == 'id,a,k,r\n1,2,oak,3\nTotal:,2,"",3\n'


def test_one_column(run):
    model = "g (float[N] x) => (y) { y = Neg(x) }"
    for content in ("x\n1,5\n2\n", "body mass\n1,5\n2\n\n", "1.5\n2\n", "w,x\n9,1.5\n9,2\n"):
        assert run(model, content) == "y\n-1.5\n-2\n"


@pytest.mark.parametrize(
    ("model", "content", "lines"),
    [
        (TWO, "a;b\r\n1;2\r\n;\r\n ; \r\n3;4\r\n;\r\n", "1,2 , , 3,4"),
        (TWO, 'a\tb\n1\t2\n\t\n""\t""\n3\t4\n', "1,2 , , 3,4"),
        (TWO, ",\n1,2\n", ", 1,2"),
        (SAME, "Loans,,\n,,\n1,2,3\n,,\n4,5,6\n", "1,2,3 ,, 4,5,6"),
        (TWO, ",\na,b\n1,2\n", "1,2"),
        (ONE, "id,x\n7,1\n,\n8,2\n", '1 "" 2'),
        (TEXT, "text\n\ngood\n\nbad\n\n", '"" good "" bad'),
        (NAMED, "age,tree_kind,rings\n1,oak,2\n,,\n3,ash,4\n", "1,oak,2 ,, 3,ash,4"),
    ],
)
def test_a_row_without_values_keeps_its_place(run, model, content, lines):
    assert " ".join(run(model, content).splitlines()[1:]) == lines


@pytest.mark.parametrize("batch", ["N", "1", "7"])
def test_rows_line_up_across_batches(run, batch):
    is_empty = np.random.default_rng(0).random(12_000) < 0.2
    rows = [",," if empty else f"r{i},{i},1" for i, empty in enumerate(is_empty)] + ["end,0,0"]
    model = f"g (int64[{batch}, 2] x) => (y) {{ y = Identity(x) }}"
    assert run(model, "\n".join(["id,a,b", *rows]), "--keep", "id").splitlines()[1:] == rows


@pytest.mark.parametrize(
    ("model", "content", "flags", "lines"),
    [
        (TWO, "a,id,b\n1,007,2\n3,,4\n", "--keep id", "id,y_0,y_1 007,1,2 ,3,4"),
        (ANY, "a,ID,b\n1,7,2\n", "--keep id", "ID,y_0,y_1 7,1,2"),
        (ONE, "id,years\n1,5\n2,12\n", "--keep id", "id,y 1,5 2,12"),
        (ONE, "p,q,r,w\nu,v,s,5\n", "--keep r,p --keep q,r", "r,p,q,y s,u,v,5"),
        (TWO, "Staff\nid;a;b;\nA,1;1,5;2;\n", "--keep id", 'id,y_0,y_1 "A,1",1.5,2'),
        (TWO, ",a,b\n40,1,2\n", '--keep ""', ",y_0,y_1 40,1,2"),
        (TWO, "id,a,b,c\n9,1,2,3\n", "--keep id,c --columns c,a", "id,c,y_0,y_1 9,3,3,1"),
        (LOAN, "debt,income,age,id\n1,2,3,9\n", "--keep id,age", "id,age,y_0,y_1,y_2 9,3,3,2,1"),
        (TEXT, "y,text\nbad,good\n", "--keep y", "input_y,y bad,good"),
        (
            ONE,
            "id,x\n-x9,1\n@ann,2\n=1+1,3\n@SUM(A1),4\n",
            "--keep id",
            "id,y -x9,1 @ann,2 '=1+1,3 '@SUM(A1),4",
        ),
    ],
)
def test_kept_columns_come_first_as_they_were(run, model, content, flags, lines):
    assert " ".join(run(model, content, *flags.split()).splitlines()) == lines


def test_keeping_a_column_that_the_model_needs_is_told(run):
    assert run(TWO, "a,b\n1.50,2\n", "--keep", "a") == "a,y_0,y_1\n1.50,1.5,2\n"
    assert 'the kept column "a" is fed to it too' in run.messages


@pytest.mark.parametrize(
    ("model", "content", "cause"),
    [
        (TWO, "key,a,b\n1,2,3\n", 'line 1: there is no column "id" for --keep, only "key"'),
        (LOAN, "age,income,debt\n1,2,3\n", 'there is no column "id" for --keep'),
        (TWO, "1,2,3\n", 'there is no column "id" for --keep'),
        (TWO, "id,a,b,id\n1,2,3,4\n", '2 columns are called "id"'),
        (TWO, "id,a,b,c\n1,2,3,4\n", '3 columns ("a", "b", "c") beside those of --keep'),
        (ANY, "id\n1\n", "--keep leaves no column"),
    ],
)
def test_a_column_that_cannot_be_kept_is_named(run, model, content, cause):
    assert cause in run(model, content, "--keep", "id", status=1)


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("windows-1252", "Größe€"),
        ("shift_jis", "表計算"),
        ("utf-16le", "é😀"),
        ("windows-1255", "שלום"),
    ],
)
def test_a_table_in_a_named_encoding(run, encoding, word):
    # It is long enough for a character to be split between two reads.
    rows = f"\n{word}" * 50_000
    content = f"text{rows}".encode(encoding)
    assert run(TEXT, content, "--encoding", encoding).splitlines() == f"y{rows}".splitlines()
    assert "--encoding" in run(TEXT, content, status=1)


def test_a_byte_order_mark_outranks_the_flag(run):
    for encoding in ("utf-8-sig", "utf-16", "utf-32"):
        assert run(TEXT, "text\né\n".encode(encoding), "--encoding", "latin1") == "y\né\n"


@pytest.mark.parametrize(
    ("content", "flags", "line"),
    [
        (b"Gr\xf6\xdfe,b\n1,2\n", [], 1),
        (b"a,b\r1,2\r3,\xc3", [], 3),
        (b"a,b\r\n" + b"1,2\r\n" * 120_000 + b"3,\xe9\r\n", [], 120_002),
        (b"a,b\n1,2\n\x81,4\n", ["--encoding", "windows-1252"], 3),
        ("a,b\n1,2\n".encode("utf-16") + b"\x00\xdc1\x00", [], 3),
    ],
    ids=range(5),
)
def test_text_that_does_not_decode_is_named_with_its_line(run, content, flags, line):
    message = run(TWO, content, *flags, status=1)
    assert f"rows.csv: line {line}: the text is not " in message
    assert "--encoding" in message


@pytest.mark.parametrize("name", ["klingon", "utf-8//IGNORE"])
def test_an_unknown_encoding(run, name):
    assert f'there is no encoding "{name}"' in run(TWO, "1,2\n", "--encoding", name, status=2)


def test_text_stays_text(run):
    model = "g (string[N] x) => (y) { y = Identity(x) }"
    content = 'x\n=1+1\n@a\n-1\n-A1\n" +2+2"\n"say ""é""\nagain"\nplain, really\n'
    expected = 'y\n\'=1+1\n\'@a\n-1\n\'-A1\n"\' +2+2"\n"say ""é""\nagain"\n"plain, really"\n'
    assert run(model, content) == expected


def test_a_classifiers_maps_become_columns_and_its_fault_names_the_line(run):
    model = parse(
        """g (string[N] kind) => (p) {
            hot = ai.onnx.ml.OneHotEncoder<cats_strings = ["oak", "ash"], zeros = 0>(kind)
            p = ai.onnx.ml.ZipMap<classlabels_strings = ["yes", "no"]>(hot)
        }""",
        domains=[ML],
    )
    assert run(model, "kind\noak\nash\n") == "p_no,p_yes\n0,1\n1,0\n"
    message = run(model, "kind\noak\n\nelm\nash\n", status=1)
    assert "rows.csv: line 4: " in message
    assert '"elm" is not one of' in message


@pytest.mark.parametrize("shape", ["N, 3", "1, 3", "7, 3", "3", "N, 1, 3", "N, M"])
def test_a_long_table_streams_through_any_batch_size(run, shape):
    x = np.random.default_rng(0).integers(-(2**62), 2**62, (20_000, 3))
    rows = "".join(f'{a},"{b}",{c}\r\n' for a, b, c in x.tolist())
    model = f"g (int64[{shape}] x) => (y) {{ y = Identity(x) }}"
    for name, encoding in (("ROWS.CSV", "utf-16"), ("-", "utf-8")):
        lines = run(model, rows.encode(encoding), name=name).splitlines()
        assert lines[1:] == [",".join(map(str, row)) for row in x.tolist()]


def test_a_quote_that_only_another_separator_leaves_open(run):
    rows = "1,2,3\n" * 2000
    for header in ('"a","b","c "\n', 'a,b,"mass, kg "\n'):
        assert run(SAME, header + rows) == "y_0,y_1,y_2\n" + rows
    assert "Is a quote left open?" in run(ANY, 'a,"b\n' + "1,5\n" * 2000, status=1)


def test_a_quote_left_open_in_the_header_hides_no_rows(run):
    table = 'a,b,"c\n1,2,3\n4,5,"6"\n7,8,9\n1,2,3\n'
    assert "line 1: text follows a closing quote" in run(SAME, table, status=1)


def test_an_integer_with_a_point_is_never_rounded(run):
    model = "g (int64[N, 1] x) => (y) { y = Identity(x) }"
    assert run(model, "x\n9007199254740991.0\n").endswith("\n9007199254740991\n")
    assert "is not an integer" in run(model, "x\n9007199254740993.0\n", status=1)


def test_predictions_come_before_the_input_ends(cli, tmp_path):
    onnx.save(parse(SAME), tmp_path / "model.onnx")
    command = [cli, "run", tmp_path / "model.onnx", "--input", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"1,2,3\n" * 9000)
        process.stdin.flush()
        assert process.stdout.readline() == b"y_0,y_1,y_2\n"
        process.stdin.close()
        assert process.stdout.read() == b"1,2,3\n" * 9000


def test_a_file_of_predictions_is_whole_or_absent(run, tmp_path):
    run(SAME, "1,2,3\n" * 9000 + "1,x,3\n", "--output-dir", "out", status=1)
    assert not list((tmp_path / "out").iterdir())
    assert run(SAME, "1,2,3\n", "--output-dir", "out") == ""
    assert (tmp_path / "out/predictions.csv").read_text() == "y_0,y_1,y_2\n1,2,3\n"


def test_a_mark_that_could_be_either_is_asked_for(run):
    assert 'line 2, column "a": the mark in "1.234"' in run(SAME, "a;b;c\n1.234;2;3\n", status=1)
    assert run(SAME, "1.234;2;3\n", "--decimal", ",").endswith("\n1234,2,3\n")
    assert run(SAME, "1.234;2;3\n0.5;1;1\n").endswith("\n1.234,2,3\n0.5,1,1\n")


@pytest.mark.parametrize(
    ("model", "content", "cause"),
    [
        (SAME, "", "it has no rows"),
        (SAME, "a,b,c\n\n", "a header, but no rows"),
        (SAME, "1,2,x\n4,5,6\n", 'line 1, column 3: "x" is not a number'),
        (SAME, "a,b,c\n1,2,3\n\n4,12%,6\n", 'line 4, column "b": "12%" is not a number'),
        (SAME, "a;b;c\n1,5;2;3\n4.5;5;6\n", 'line 3, column "a": "4.5" is not a number with'),
        (SAME, "a,b,c\n1,2,3\n4,5\n", "line 3: it has 2 cells"),
        (SAME, "a,b,c\n1,2,3\n1,2,3\n4,5,6,7\n", "line 4: it has 4 cells"),
        (SAME, "a,b,c,d\n1,2,3,4\n", "the model takes 3. List those with --columns"),
        (SAME, "a;b\n1;2\n", "there are 2 columns"),
        (SAME, 'a,b,c\n1,2,3\n"4,5,6\n7,8,9\n', "line 3: a quote is opened"),
        (SAME, "a,b,c\n1,2,1e39\n", "beyond the range of float32"),
        (SAME, b"PK\x03\x04...", "Save the sheet as CSV"),
        (SAME, "1,2,3\n".encode("utf-16-le"), "zero bytes"),
        (LOAN, ",debt,age\n0,10.5,31\n", 'line 1: there is no column "income"'),
        (LOAN, "debt,age,\n1,2,3\n", 'line 1: there is no column "income"'),
        (LOAN, ",p,q\n0,10.5,31\n", 'line 1: there is no column "age"'),
        (LOAN, "debt,age\n7,2,3\n4,5,6\n", 'line 1: it names the column "age"'),
        (LOAN, "debt,,\n7,2,3\n", 'line 1: it names the column "debt"'),
        (LOAN, "# debt income age\n1,2,3\n", 'line 1: it names the column "age"'),
        (SAME, ",a,b\n0,1.5,3\n", '2 columns ("a", "b") beside an index with no name'),
        (SAME, "1,2,3\na,b,c\n4,5,6\n", 'line 2, column 1: "a" is not a number'),
        (SAME, "1,,\nx,y,\n4,5,6\n", 'line 2, column 1: "x" is not a number'),
        (ONE, "id,years\n1,5\n2,12\n", 'line 1: there are 2 columns ("id", "years")'),
        (ONE, "id years\n1 200\n2 300\n", "line 1: there are 2 columns"),
        (ONE, "1,5\n2,12\n", 'line 1: "1", "5" may be one number or several columns'),
        (ONE, "1 200\n2 300\n", "give its decimal mark with --decimal"),
        (ONE, "years\n#DIV/0!\n7\n", 'line 2, column "years": "#DIV/0!" is not a number'),
        (TWO, "a,b\n#REF!,#NAME?\n1,2\n", 'line 2, column "a": "#REF!" is not a number'),
        (ONE, "years\n<5\n7\n", 'line 2, column "years": "<5" is not a number'),
        (TEXT, "review\nI liked the text\nit was very nice\n", 'line 1: there is no column "text"'),
        (TEXT, "id,review\n1,good\n", 'no column "text", only "id", "review"'),
        (NAMED, "age,rings\n1,2\n", 'no column "tree_kind"'),
        (NAMED, "age,rings,tree_kind,age\n1,2,a,3\n", '2 columns are called "age"'),
        (NAMED, "age,rings,tree_kind\n1,,a\n", 'line 2, column "rings": the value is missing'),
        (NAMED, "age,rings,tree_kind\n1,2.5,a\n", '"2.5" is not an integer'),
        (NAMED, "age,rings,tree_kind\n1,3000000000,a\n", "beyond the range of int32"),
        (NAMED, "age,rings,tree_kind\n1,2,é\n".encode("cp1252"), "not UTF-8"),
        ("g (float[N, 1] x) => (y) { y = ReduceSum(x) }", "1\n2\n", '"y" has no part for each row'),
    ],
)
def test_what_cannot_be_read_is_named(run, model, content, cause):
    message = run(model, content, status=1)
    assert "error: rows.csv: " in message
    assert cause in message


SCALED = "g (float[N, 2] x, float[1] scale) => (y) { y = Mul(x, scale) }"


def test_python_takes_the_options_of_the_command(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_bytes("1:2:3\nnº:1:2\né:1.500:2\n".encode("cp1252"))
    engine = ferrule.build(parse(SCALED))
    options = {"columns": ["2", "1"], "keep": "nº", "header": True, "decimal": ","}
    options |= {"separator": ":", "skip_lines": 1, "encoding": "cp1252", "inputs": {"scale": [2]}}
    expected = "nº,y_0,y_1\né,4,3000\n"
    assert ferrule.score_table(engine, path, **options) == expected
    assert ferrule.score_table(engine, path, tmp_path / "out.csv", input="x", **options) is None
    assert (tmp_path / "out.csv").read_bytes() == expected.encode()


def test_python_warns_of_notices(tmp_path):
    (tmp_path / "rows.csv").write_text("Title\na,b\n1,2\n")
    with pytest.warns(ferrule.Notice, match=f"{STARTS} 2") as caught:
        ferrule.score_table(ferrule.build(parse(TWO)), tmp_path / "rows.csv")
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, 'rows.csv: line 9002, column "b"'),
        ({"decimal": ";"}, "--decimal must be"),
        ({"separator": "ab"}, "must be one character"),
        ({"separator": '"'}, "--separator must be"),
        ({"skip_lines": -1}, "--skip-lines is -1"),
        ({"header": False, "keep": "a"}, "--no-header excludes"),
        ({"encoding": "klingon"}, "there is no encoding"),
        ({"input": "z"}, '"z"'),
        ({"inputs": {"z": [1.0]}}, '"z"'),
    ],
)
def test_an_error_in_python_leaves_the_output_as_it_was(tmp_path, options, cause):
    path, output = tmp_path / "rows.csv", tmp_path / "out.csv"
    path.write_text("a,b\n" + "1,2\n" * 9000 + "1,x\n")
    output.write_text("old")
    with pytest.raises(ferrule.Error, match=cause):
        ferrule.score_table(ferrule.build(parse(TWO)), path, output, **options)
    assert output.read_text() == "old"


def test_predictions_never_replace_their_table(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("3,4\n")
    with pytest.raises(ferrule.Error, match="is the table itself"):
        ferrule.score_table(ferrule.build(parse(TWO)), path, path)
    assert path.read_text() == "3,4\n"


def test_an_event_cancels_scoring(tmp_path):
    (tmp_path / "rows.csv").write_text("3,4\n")
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(ferrule.Error) as caught:
        ferrule.score_table(ferrule.build(parse(TWO)), tmp_path / "rows.csv", cancel=cancel)
    assert caught.value.kind == "cancelled"


def test_ctrl_c_ends_an_endless_table(tmp_path):
    onnx.save(parse(TWO), tmp_path / "model.onnx")
    code = (
        "import ferrule, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "ferrule.score_table(ferrule.build('model.onnx'), '-', 'out.csv')"
    )
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as process:
        rows = b"3,4\n" * 50_000  # More than a pipe holds, so the call has begun once it is sent.
        process.stdin.write(rows)
        process.send_signal(signal.SIGINT)
        with pytest.raises(BrokenPipeError):
            for _ in range(1000):
                process.stdin.write(rows)
        assert b"KeyboardInterrupt" in process.stderr.read()
    assert not (tmp_path / "out.csv").exists()
