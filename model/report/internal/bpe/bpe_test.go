package bpe

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

const fewMerges = "#version: 0.2\nĠ t\nh e\nĠt he\na a\naa a\nĊ Ċ\nÃ ©\n' s\n"

// smallest is the size of a vocabulary with no merges: the bytes, and the end token.
const smallest = 256 + 1

func TestMergesApplyInOrderAndWithinWords(t *testing.T) {
	for _, file := range []string{fewMerges, strings.ReplaceAll(fewMerges, "\n", "\r\n"), fewMerges + "beyond the size"} {
		tokenizer, err := Parse([]byte(file), smallest+8)
		if err != nil {
			t.Fatal(err)
		}
		for text, want := range map[string]string{
			"the the":  "t|he| the",
			"aaaaa":    "aa|aaa",
			"a  the":   "a| | the",
			"é's":      "é|'s",
			"\n\n\na":  "\n\n|\n|a",
			"a\n\n":    "a|\n\n",
			"<|end|>a": "<|||e|n|d|||>|a",
		} {
			var pieces []string
			for _, token := range tokenizer.Encode(text) {
				pieces = append(pieces, tokenizer.Decode([]int32{token}))
			}
			if got := strings.Join(pieces, "|"); got != want {
				t.Errorf("%q is split as %q, and should be %q", text, got, want)
			}
		}
		// GPT-2's own numbers for these bytes and for its first merge.
		if got := tokenizer.Encode("!\n\x00  t"); !slices.Equal(got, []int32{0, 198, 188, 220, 256}) {
			t.Errorf("the tokens are %v", got)
		}
		if got := tokenizer.Decode(append(tokenizer.Encode("\xff"), tokenizer.End())); got != "\uFFFD" {
			t.Errorf("a stray byte and the end give %q", got)
		}
	}
}

func TestBadMergesAreRefused(t *testing.T) {
	doubling := Header + "\n"
	for i := range 9 {
		doubling += strings.Repeat("a", 1<<i) + " " + strings.Repeat("a", 1<<i) + "\n"
	}
	for file, want := range map[string]string{
		"":                       "does not start",
		`{"!": 0}`:               "does not start",
		fewMerges:                "gives 265 tokens",
		Header + "\na b\nab\n":   "line 3",
		Header + "\na b\na b\n":  "line 3",
		Header + "\nunknown a\n": "line 2",
		doubling:                 "line 10",
	} {
		if _, err := Parse([]byte(file), smallest+9); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, and should say %q", file, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(fewMerges), uint8(8), "aaaaa the é's \u00a0\u2003 x\n\n")
	f.Add([]byte(Header), uint8(0), "\xff\xfe \xc3")
	f.Fuzz(func(t *testing.T, file []byte, merges uint8, text string) {
		tokenizer, err := Parse(file, smallest+int(merges))
		if err != nil {
			return
		}
		tokens := tokenizer.Encode(text)
		if got := tokenizer.Decode(tokens); slices.Contains(tokens, tokenizer.End()) || !utf8.ValidString(got) || utf8.ValidString(text) && got != text {
			t.Errorf("%q comes back as %q", text, got)
		}
		if again, err := Parse(tokenizer.File(), tokenizer.Size()); err != nil || !slices.Equal(again.Encode(text), tokens) {
			t.Errorf("the part of the file that is kept gives another tokenizer: %v", err)
		}
	})
}
