import csv
import io
import json
import random

import pytest

from tausweep import UsageError
from tausweep.catalog.tables import read_tables

CLEAN = (
    "order_id,name,zip,total,count,gift,note\n"
    '1001,"Núñez, Ana",02134,12.5,2,true,\n'
    '1002,"Bo ""B"" Li",94110,1200,-1,false,"two\nlines; here"\n'
)
ORDERS = {
    "1001": ["1001", "Núñez, Ana", "02134", 12.5, 2, True, None],
    "1002": ["1002", 'Bo "B" Li', "94110", 1200.0, -1, False, "two\nlines; here"],
}
SEMICOLONS = (
    "order_id;name;zip;total;count;gift;note\n"
    "1001;Núñez, Ana;02134;12,50;2;WAHR;\n"
    '1002;"Bo ""B"" Li";94110;1.200,00;-1;FALSCH;"two\nlines; here"\n'
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="orders.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_tables(tmp_path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.encode("utf-16"),
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(";", "\t").replace("\t here", "; here"),
        CLEAN.replace("true", "TRUE").replace("false", "False"),
        CLEAN.replace("1200", '"1,200.00"'),
        CLEAN.replace(',"Núñez, Ana",', ' , "Núñez, Ana" ,\xa0').replace(",zip,", ", zip ,"),
        "\n,,,\n" + CLEAN.replace("note\n", "note,,\n\n") + ",,,,,,,,\n \n",
        CLEAN.replace("true,\n", "true\n"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    names = CLEAN.partition("\n")[0].split(",")
    orders = {key: dict(zip(names, row, strict=True)) for key, row in ORDERS.items()}
    assert repr(read(content, "Orders.CSV")) == repr({"orders": orders})


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("Billing ZIP", "94110 60614", None),
        ("customerId", "7 8", None),
        ("order", "0 1", [0, 1]),
        ("x", "007 8", None),
        ("x", "4111111111111111111 8", None),
        ("x", "+14155550123 +4930123", None),
        ("x", "2026-05-04 12E3 $5 1_0 NaN ٣", None),
        ("x", "5 none", None),
        ("x", "yes no", None),
        ("x:text", "1.10 1.23E+15 TRUE", None),
        ("number_of_guests", "0 12", [0, 12]),
        ("x", "1.234 0.5 1E-05", [1.234, 0.5, 0.00001]),
        ("x", "1.234", [1.234]),
        ("x", "−7 +3 １２ 1.2E+03", [-7.0, 3.0, 12.0, 1200.0]),
        ("x", "1,234,567 1,000", [1234567, 1000]),
        ("account: Number", "12345678901 007", [12345678901, 7]),
    ],
)
def test_a_columns_type(read, name, cells, values):
    rows = "".join(f'{at},"{cell}"\n' for at, cell in enumerate(cells.split()))
    found = [each[name.partition(":")[0]] for each in read(f"k,{name}\n{rows}")["orders"].values()]
    assert repr(found) == repr(values or cells.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,card\na,1\nb,1.23E+15\n", "line 3, column 'card': .* rounded .* as Text"),
        ("id;x\n1,23457E+15;1\n", "line 2, column 'id': .* rounded"),
        ("id\n" + "".join(f"41111111111111{n}0000\n" for n in "123"), "made the rest 0"),
        ("id,zip\na,94110\nb,2134\n", "line 3, column 'zip': 2134 has lost its leading zero"),
        ("id,x\na,#REF!\n", "a spreadsheet's error"),
        ('id,x\na,"1,234"\n', "thousands or decimals"),
        ("id;x\na;1.234\n", "thousands or decimals"),
        ("id,x:number\na,1\nb,$5\n", r"line 3, column 'x': '\$5' is not a number"),
        ('id,x\na,"p\nq"\nb,r\n a ,s\n', "line 5: the key 'a' is also on line 2"),
        ("id,x\na,1\n,9\n", "line 3: the key, 'id', holds no"),
        ("id,x\na,1\nb,(2)\nc,3\n", r"line 3, column 'x': '\(2\)' is not a number"),
        ("id,x\na,1\nTotal,1\n", "line 3: this is a row of totals"),
        ("id,x,x\n", "two columns are named 'x'"),
        ("id,x\na,1\nid,x\n", "line 3: this repeats the column names"),
        ("Orders in May\nid,x\na,1\n", "remove any title"),
        ("Orders in May\nid;x\na;1\n", "remove any title"),
        ("id,x\na,Li, Bo\n", "line 2: 'Bo' is in column 3"),
        ('id,x\na,"open\nb,"shut"\n', "line 2: this is not valid CSV"),
        ("id,x\na,Núñez\n".encode("cp1252"), "is not UTF-8 text: save it as UTF-8"),
        ("\n", "it is empty"),
        pytest.param(",".join(map(str, range(2500))) + "\na" * 2001, "5,000,000 cells", id="wide"),
        ("id,x\na,4.11111111111111E+018\n", "rounded"),  # as LibreOffice saves it
        ("id,phone\na,4.16E+09\n", "rounded"),
    ],
)
def test_a_bad_csv_file_is_refused_with_its_place(read, content, message):
    with pytest.raises(UsageError, match=f"orders.csv.*{message}"):
        read(content)


def test_the_key_is_an_id_or_else_the_first_column(read):
    for header, key in (("a,ID,order_id", "2"), ("a,b,Order Id", "3"), ("a,b,user_id", "1")):
        assert list(read(f"{header}\n1,2,3")["orders"]) == [key]


def test_a_column_that_refers_to_another_table_is_text(read):
    read("id\n7", "members.csv"), read("id\nlate", "fines.csv")
    found = read("id,member,fine,members\na,7,7,7")["orders"]
    assert found == {"a": {"id": "a", "member": "7", "fine": 7, "members": 7}}


def test_a_table_may_have_any_regular_plural(read):
    assert list(read("city,Address ID\nRome,1\nRome,2\n", "addresses.csv")["addresses"]) == [
        "1",
        "2",
    ]
    read("name,category_id\nToys,7\n", "categories.csv")
    assert read("id,category,address\n1,7,2\n")["orders"]["1"] == {
        "id": "1",
        "category": "7",
        "address": "2",
    }


def test_a_json_list_may_be_wrapped_in_its_tables_name(read):
    assert read('{"Orders": [{"id": 7}]}', "orders.json") == {"orders": {"7": {"id": 7}}}
    assert read('{"mia": [{"id": 7}]}', "orders.json") == {"orders": {"mia": [{"id": 7}]}}


def test_any_text_survives_a_csv_writer(read):
    rng = random.Random(1)
    for _ in range(200):
        cells = ["".join(rng.choices('a ,;"\t\né', k=rng.randrange(7))) for _ in range(9)]
        rows = [[f"k{at}", *cells[at::3]] for at in range(3)]
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(file := io.StringIO(), delimiter=rng.choice(",;\t"), quoting=quoting)
        writer.writerows([["id", "a", "b", "c"], *rows])
        found = [list(each.values()) for each in read(file.getvalue())["orders"].values()]
        assert found == [[cell.strip() or None for cell in row] for row in rows]


def test_json_keeps_its_own_types(read):
    record = {"items": ["007"], "id": 10**20, "total": 2.0}
    for table in ([record], {str(10**20): record}):
        found = read("\ufeff" + json.dumps(table), "Gift Cards.JSON")
        assert repr(found) == repr({"gift_cards": {str(10**20): record}})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1, "a": 2}', "the key 'a' is given twice"),
        ('[{"k": 1}, {"k": "1"}]', "record 2: the key '1' is also on record 1"),
        ('[{"k": 1}, {"x": 1}]', "record 2: the key, 'k', holds no"),
        ('[{"k": 1},\n]', "line \\d: JSON allows no comma"),
        ("[1]", "it is not a table"),
        ('{"a":' + "[" * 200 + "]" * 200 + "}", "nested more than"),
        ("[" * 100_000, "nested more than"),
    ],
    ids=range(7),
)
def test_a_bad_json_file_is_refused(read, content, message):
    with pytest.raises(UsageError, match=f"orders.json.*{message}"):
        read(content, "orders.json")


def test_which_files_are_tables(read):
    with pytest.raises(UsageError, match="has no tables"):
        read("notes", "README.md")
    read(CLEAN)
    for name in ("orders.xlsx", "~$orders.xlsx", "._orders.csv", ".~lock.orders.csv#"):
        assert list(read(b"\xff", name)) == ["orders"]
    with pytest.raises(UsageError, match=r"people\.ods is a workbook"):
        read(b"\xff", "people.ods")
    with pytest.raises(UsageError, match="are both the table orders"):
        read("{}", "ORDERS.json")
