"""Which columns of a sheet are calculated from another, however their formulas reach it."""

import io
import zipfile

import pytest
import xlsxwriter

from densa.io.formula_files import calculated_columns, read_formulas
from densa.io.raw_table import ByteSource

LINES = range(2, 12)
NAMES = {
    "Prices": "=Homes!$B$2:$B$11",
    "Areas": "=Homes!$A$2:$A$11",
    "Twice": "=2*prices",
    "Beside": "=Homes!$B1",
    "Homes!Local": "=Homes!$B$2:$B$11",
    "Local": "=Homes!$A$2:$A$11",
    "Loop": "=Loop+1",
    "Rates": "=OFFSET(Lists!$A$1,0,0,COUNTA(Lists!$A:$A),2)",
}


def workbook(formula, change=lambda xml: xml):
    """Area in A, Price in B, and the formula in C, with ~ for its row."""
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        homes, other, _ = map(book.add_worksheet, ["Homes", "Ann's sheet", "Lists"])
        for name, text in NAMES.items():
            book.define_name(name, text)
        headers = [{"header": name} for name in ["Area", "Price [#]", "Third"]]
        homes.add_table("A1:C11", {"name": "Sales", "columns": headers})
        for line in LINES:
            homes.write_row(f"A{line}", [line, 10 * line])
            homes.write_formula(f"C{line}", formula.replace("~", str(line)))
            other.write_row(f"A{line}", [f"=Homes!A{line}", f"=Homes!B{line}"])
        homes.write_formula("B13", "=SUM(B2:B11)")
    with zipfile.ZipFile(stream) as old, zipfile.ZipFile(copy := io.BytesIO(), "w") as new:
        for part in old.namelist():
            xml = old.read(part).decode()
            new.writestr(part, change(xml) if part.endswith("sheet1.xml") else xml)
    return ByteSource("homes.xlsx", copy.getvalue())


def calculated(source):
    return calculated_columns(source, "Homes", 0, LINES, (), 1)


@pytest.mark.parametrize(
    "formula",
    [
        "=b~*2",
        "=Homes!B~",
        "='Homes'!$B~",
        "=SUM(Homes!A~:Homes!B~)",
        "=RANK(A~,B:B)",
        "=COUNT(~:~)",
        "=A~/$B$13",
        "='Ann''s sheet'!B~",
        "=SUM(Homes:Lists!B~)",
        "=Prices",
        "=Twice",
        "=Beside",
        "=Local",
        "=Sales[[#This Row],[Price '['#']]]",
        "=SUM(Sales[[#This Row],[Area]:[Price '['#']]])",
        "=VLOOKUP(A~,Sales,2)",
        "=VLOOKUP(A~,Sales[],2)",
        "=_xlfn.LET(_xlpm.x,B~,_xlpm.x)",
    ],
)
def test_a_formula_that_reads_the_column_is_found(formula):
    assert calculated(workbook(formula)) == {2: True}


@pytest.mark.parametrize(
    "formula",
    [
        "=LOG10(A~)*1E+2",
        '="B~"&A~&$B$1',
        "=Lists!B~",
        "='Ann''s sheet'!A~",
        "=Areas",
        "=VLOOKUP(A~,Rates,2)",
        "=VLOOKUP(A~,[1]Homes!A:B,2)",
        "=Sales[[#This Row],[Area]]",
        "=Sales[[#Headers],[Price '['#']]]",
        "=_xlfn.LET(_xlpm.x,A~,_xlpm.x)",
    ],
)
def test_a_formula_that_reads_other_cells_is_harmless(formula):
    assert calculated(workbook(formula)) == {}


@pytest.mark.parametrize(
    "formula",
    [
        '=INDIRECT("B"&ROW())',
        "=OFFSET(A~,0,1)",
        "=SUM(A~:INDEX(D:D,2))",
        "=Nameless",
        "=Loop",
        "=)",
    ],
)
def test_a_formula_that_cannot_be_resolved_is_not_taken_for_harmless(formula):
    assert calculated(workbook(formula)) == {2: False}


def test_a_shared_formula_moves_with_each_of_its_columns():
    def shared(xml):
        for line in LINES:
            own = '<f t="shared" si="0"/>'
            first = '<f t="shared" si="0" ref="C2:E11">A2*2</f>' if line == 2 else own
            more = "".join(f'</c><c r="{letter}{line}">{own}' for letter in "DE")
            xml = xml.replace(f"<f>{line}</f><v>0</v>", first + more)
        return xml

    assert calculated(workbook("=~", shared)) == {3: True}


def test_only_the_rows_that_read_a_changed_cell_depend_on_it():
    def lines(formula):
        found = read_formulas(workbook(formula)).dependents([("homes", 6, 1)])
        return [f.area.top + 1 for f in found if (f.area.sheet, f.area.left) == ("homes", 2)]

    assert lines("=B~") == lines("=Beside") == lines("=COUNT(~:~)") == [7]
    assert lines("=SUM(B$2:B~)") == [7, 8, 9, 10, 11]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("of:=[.B2]*2", {2: True}),
        ("of:=SUM([$Homes.$A2:.B2];1)", {2: True}),
        ("of:=Prices", {2: True}),
        ("of:=[.A2]&amp;&quot;[.B2]&quot;", {}),
    ],
)
def test_an_open_document_sheet_is_followed_too(formula, expected):
    content = f"""<s xmlns:t="urn:oasis:names:tc:opendocument:xmlns:table:1.0">
        <t:table t:name="Homes"><t:table-row/><t:table-row>
        <t:table-cell t:number-columns-repeated="2"/><t:table-cell t:formula="{formula}"/>
        </t:table-row></t:table><t:named-expressions>
        <t:named-range t:name="Prices" t:cell-range-address="$Homes.$B$2:.$B$11"/>
        </t:named-expressions></s>"""
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("content.xml", content)
    assert calculated(ByteSource("homes.ods", stream.getvalue())) == expected
