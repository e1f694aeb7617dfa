package data

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// labelled writes a manifest with an image for each line of label cells.
func labelled(t *testing.T, headings string, cells ...string) string {
	text := "path\t" + headings + "\n"
	for i, cell := range cells {
		text += fmt.Sprintf("%03d.png\t%s\n", i, cell)
	}
	return filepath.Join(tree{"labels.tsv": []byte(text)}.with(".", len(cells)).write(t), "labels.tsv")
}

func mapped(columns Columns, pairs ...string) Options {
	return Options{Size: 4, Arrangement: Arrangement{LabelColumn: columns, ClassMap: pairs}}
}

func classesOf(src *Source) string {
	var classes []string
	for i := range src.All.Len() {
		classes = append(classes, src.All.Classes()[src.All.Label(i)])
	}
	return strings.Join(classes, " ")
}

var spellings = [][]string{
	{"normal", "normal.", "ｎｏｒｍａｌ", "Normal!", "(normal)", "normal\u200b", "normal\x00", "normal。", "'normal'"},
	{"no finding", "No_Finding", "no-finding", "NoFinding", "no\u00a0finding", "no – finding"},
	{"COVID-19", "covid19", "Covid_19", "COVID‑19"},
	{"HER2+", "her2 +", "HER2(+)", "HER2＋"}, {"HER2-", "HER2 -", "HER2−", "HER2(–)"}, {"HER2"}, {"HER2++"},
	{"ER+/PR-"}, {"ER-/PR+"}, {"ER-/PR-"}, {"+"}, {"-"},
	{"1", "1.0", "01", "１", "+1", "1.", "1.000000000000000000e+00", "1E+00"}, {"-1", "−1", "-1.0", "-1,0"}, {"1+"}, {"grade 1", "grade-1"}, {"grade -1"},
	{"15"}, {"1.5"}, {"1-5"}, {"1/5"}, {"5"}, {".5"}, {"<5"}, {">5"}, {"5%"},
}

func TestSpellingsMergeAndMeaningsDoNot(t *testing.T) {
	taken := map[string]string{}
	for _, group := range spellings {
		if other, twice := taken[classKey(group[0])]; twice {
			t.Errorf("%q and %q are one class", other, group[0])
		}
		taken[classKey(group[0])] = group[0]
		for _, spelling := range group {
			equal(t, spelling, []string{classKey(spelling)}, []string{classKey(group[0])})
		}
	}
}

func FuzzLabels(f *testing.F) {
	for _, group := range spellings {
		f.Add(group[0], group[len(group)-1])
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		labels, err := readLabels([]string{"label"}, []locatedRow{{row: &row{labels: []string{a}}}, {row: &row{labels: []string{b}}}}, Options{})
		if err != nil && !strings.Contains(err.Error(), "; ") {
			t.Errorf("%v gives no next step", err)
		}
		for _, l := range labels {
			if (l.class == "") == (l.lack == "") {
				t.Errorf("%q and %q give %+v", a, b, l)
			}
		}
	})
}

func TestLabelsOfOneColumn(t *testing.T) {
	for _, c := range []struct{ cells, classMap, want string }{
		{"normal.·ｎｏｒｍａｌ·normal·sick", "", "normal normal normal sick"},
		{"normal.·ｎｏｒｍａｌ·sick", "normal=well", "well well sick"},
		{"HER2+·HER2-·HER2·her2 -", "", "HER2+ HER2- HER2 HER2-"},
		{"1·-1·1", "", "1 -1 1"},
		{"-2·-1·0", "", "-2 -1 0"},
		{"1.0··0.0·-1.0", "", "1.0 0.0"},
		{"1.0··0.0·-1.0", "=well 0=well 1=ill -1=ill", "ill well well ill"},
		{"1··NA·.", "=0", "1 0"},
		{"1·0·-1·NA", "-1=-1 na=0", "1 0 -1 0"},
		{">=5·<5", ">=5=high <5=low", "high low"},
		{"3+4·4+3·3+3", "", "3+4 4+3 3+3"},
		{"carcinoma, ductal·carcinoma, lobular·no finding", "", "carcinoma, ductal carcinoma, lobular no finding"},
		{"a|b·a·b·a|", "a|b=both a|=a", "both a b a"},
	} {
		src := open(t, labelled(t, "label", strings.Split(c.cells, "·")...), mapped(nil, strings.Fields(c.classMap)...))
		equal(t, c.cells, []string{classesOf(src)}, []string{c.want})
	}
}

func TestBlankAndUncertainLabelsAreLeftOutAloud(t *testing.T) {
	path := labelled(t, "Edema", "1.0", "", "", "", "", "-1.0", "-1.0", "0.0")
	src := open(t, path, mapped(Columns{"edema"}))
	if blanks, doubts := warned(src, "Left out for no label: 4 images"), warned(src, "Left out for the uncertain label -1: 2 images"); len(src.Skipped) != 6 ||
		!strings.Contains(blanks, "--class-map =0") || !strings.Contains(doubts, "--class-map -1=0") {
		t.Errorf("skipped %v, and warned %q", src.Skipped, src.Warnings)
	}
	o := mapped(Columns{"edema"})
	o.Classes = []string{"-1", "0", "1"}
	equal(t, "with a model that has the class -1", []string{classesOf(open(t, path, o))}, []string{"1 -1 -1 0"})
	refused(t, labelled(t, "label", "", ""), Options{}, "gives no image a class")
}

func TestNearTwinsNameTheirLines(t *testing.T) {
	for _, twin := range []string{"malignant?", "*malignant", "malignant-"} {
		refused(t, labelled(t, "label", "malignant", "benign", twin), Options{}, "lines 2 and 4 have the labels")
	}
}

func TestSeveralFindingsAreRefusedByName(t *testing.T) {
	for _, cells := range []string{
		"Effusion|Mass·No Finding", "Effusion; Mass·No Finding", "Effusion, Mass·Mass", "Effusion/Mass·Effusion", "Effusion and Mass·Mass",
		"Effusion+Mass·Mass+Nodule·Nodule+Effusion", "['Effusion', 'Mass']·['Mass']", "Effusion Mass·Mass·Effusion", "\"Effusion\nMass\"·Mass", "1 2·1·2", "1,2·1·2",
	} {
		refused(t, labelled(t, "label", strings.Split(cells, "·")...), Options{}, "line 2 has several findings in one cell")
	}
	var combinations, ids []string
	for i := range 300 {
		combinations, ids = append(combinations, fmt.Sprintf("f%d|g%d", i/20, i%20)), append(ids, fmt.Sprint("p", i))
	}
	refused(t, labelled(t, "label", combinations...), Options{}, "several findings in one cell")
	refused(t, labelled(t, "label", ids...), Options{}, `has 300 different labels in the column "label"`)

	readers := manifestFile(t, "path,label,reader\n000,No finding,1\n000,no finding.,2\n001,Nodule,1\n001,,2\n001,Opacity,3\n")
	refused(t, readers, Options{}, `lines 4 and 6 give scans/001.png several findings, "Nodule" and "Opacity"`)
	merged := open(t, readers, mapped(nil, "nodule=ill", "opacity=ill"))
	equal(t, "merged findings", []string{classesOf(merged), fmt.Sprint(merged.Skipped)}, []string{"No finding ill", "[]"})
}

func TestOneHotColumns(t *testing.T) {
	columns := Columns{"mel", "HER2", "HER2-"}
	path := labelled(t, "MEL\tHER2\tHER2-", "1.0\t0.0\t0.0", "\tx\t", "FALSE\tFALSE\tTRUE", "0\t0\t0", "1\t-1\t0")
	for classMap, want := range map[string]string{
		"":                        "MEL HER2 HER2-",
		"=none -1=0 mel=melanoma": "melanoma HER2 HER2- none melanoma",
		"=0 -1=unsure":            "MEL HER2 HER2- unsure",
		"-1=1 mel=a her2=a":       "a a HER2- a",
	} {
		equal(t, classMap, []string{classesOf(open(t, path, mapped(columns, strings.Fields(classMap)...)))}, []string{want})
	}
	if warning := warned(open(t, path, mapped(columns)), "Left out for none of the label columns: 1 image"); !strings.Contains(warning, "line 5") {
		t.Errorf("the warning is %q", warning)
	}
	refused(t, path, mapped(columns, "-1=1"), `line 6 has several findings, "MEL" and "HER2"`)
	refused(t, path, mapped(Columns{"mel", "nv"}), `has no column "nv"`)
	refused(t, path, mapped(Columns{"mel", "MEL"}), "named twice")
	refused(t, labelled(t, "a\tb", "0.7\t0.3"), mapped(Columns{"a", "b"}), `line 2 has "0.7" in the column "a"`)
}
