//go:build drills

package gpt

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"consilium/model/internal/weights"
	"consilium/model/report/internal/bpe"
)

var distilGPT2 = Config{Vocabulary: 50257, Positions: 1024, Width: 768, Heads: 12, Layers: 6, Frozen: 6}

func fetched(t testing.TB, name string) string {
	dir := os.Getenv("CONSILIUM_WEIGHTS")
	if dir == "" {
		t.Skip("this drill needs Python's transformers, and CONSILIUM_WEIGHTS to name a folder into which 'consilium models fetch' has put distilgpt2 and merges.txt")
	}
	return filepath.Join(dir, name)
}

func ask[T any](t testing.TB, job string, question any) (answer T) {
	t.Helper()
	var complaints bytes.Buffer
	python := exec.CommandContext(t.Context(), "python3", "testdata/reference.py", job, fetched(t, "distilgpt2.safetensors"))
	python.Stdin, python.Stderr = bytes.NewReader(must(json.Marshal(question))), &complaints
	out, err := python.Output()
	if err != nil || json.Unmarshal(out, &answer) != nil {
		t.Fatalf("%v\n%s", err, &complaints)
	}
	return answer
}

func publishedTokenizer(t testing.TB) *bpe.Tokenizer {
	return must(bpe.Parse(must(os.ReadFile(fetched(t, "merges.txt"))), distilGPT2.Vocabulary))
}

func publishedDecoder(t testing.TB) *Decoder {
	d, _, _ := decoderOf(distilGPT2, must(distilGPT2.Read(must(weights.Read(fetched(t, "distilgpt2.safetensors"))))), "")
	d.engine.Threads = runtime.GOMAXPROCS(0)
	return d
}

func awkwardTexts() []string {
	texts := []string{
		"", " ", "  two  spaces  ", "a\r\n\r\n\tb\n", "I'll we've DON'T it's 'sx ''s ’s", "<|endoftext|>", "3.5×10⁹ ½ Ⅻ ٣٤ ２", "Größe e\u0301 İı ǅ ﬁ",
		"肺は正常。心臓 ไม่พบ हृदय", "\u202bقلب\u202c לב", "👩🏽‍⚕️🫁 🇳🇿", "a\u00a0\u00a0b\u2003 c\u3000\u2028d\u0085e", "\x00\x1c\x1f \x7f\u00ad\u200b\ufeff\ufffd\U0010ffff",
	}
	letters, random := []rune(fmt.Sprint(texts, "    '''")), rand.New(rand.NewPCG(1, 0))
	for range 3000 {
		text := make([]rune, random.IntN(24))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		texts = append(texts, string(text))
	}
	return texts
}

func TestPublishedTokensAreThoseOfTransformers(t *testing.T) {
	tokenizer, texts := publishedTokenizer(t), awkwardTexts()
	file, err := os.ReadFile("../../../../../shared/data/chest-reports/reports.csv")
	if err != nil {
		t.Skip("this drill needs the real reports in ../shared/data")
	}
	rows := must(csv.NewReader(bytes.NewReader(file)).ReadAll())
	for _, row := range rows[1:] {
		texts = append(texts, row[slices.Index(rows[0], "report")])
	}
	want := ask[[][]int32](t, "tokens", texts)
	for i, text := range texts {
		if got := tokenizer.Encode(text); !slices.Equal(got, want[i]) || tokenizer.Decode(got) != text {
			t.Errorf("%+q gives %v, and should give %v", text, got, want[i])
		}
	}
	t.Logf("%d reports and %d awkward texts", len(rows)-1, len(texts)-len(rows)+1)
}

func TestPublishedDecoderIsThatOfTransformers(t *testing.T) {
	tokenizer, d := publishedTokenizer(t), publishedDecoder(t)
	tokens := tokenizer.Encode("The heart is mildly enlarged. A 1.2 cm nodule lies in the right upper lobe; there is no pneumothorax or effusion.")
	gap := furthest(fullLogits(d, nil, tokens), ask[[]float32](t, "logits", tokens))
	if t.Logf("over %d tokens, the logits differ by at most %.2g", len(tokens), gap); !(gap < 1e-3) {
		t.Fail()
	}
	var starts [][]int32
	for _, text := range []string{"The", "The chest X-ray shows", "Findings: the heart size is", "Once upon a time, a doctor", "def main():"} {
		starts = append(starts, tokenizer.Encode(text))
	}
	for i, want := range ask[[][]int32](t, "greedy", starts) {
		if got := must(d.Write(t.Context(), [][]float32{nil}, Search{Most: len(starts[i]) + 40, Beams: 1, Start: starts[i]}))[0]; !slices.Equal(got, want) {
			t.Errorf("it writes %q, and should write %q", tokenizer.Decode(got), tokenizer.Decode(want))
		}
	}
}

// Each side has the same threads, and counts the quickest of its tries. Run it with -benchtime 1x.
func BenchmarkDecodingAgainstTransformers(b *testing.B) {
	start, d := publishedTokenizer(b).Encode("The chest X-ray shows"), publishedDecoder(b)
	for _, c := range [][2]int{{1, 1}, {16, 1}, {1, 4}} {
		b.Run(fmt.Sprintf("texts=%d/beams=%d", c[0], c[1]), func(b *testing.B) {
			q := struct {
				Start                             []int32
				Texts, Beams, New, Tries, Threads int
			}{start, c[0], c[1], 40, 4, d.engine.Threads}
			for b.Loop() {
				var ours []float64
				for range q.Tries {
					began := time.Now()
					texts := must(d.Write(b.Context(), make([][]float32, q.Texts), Search{Most: len(start) + q.New, Beams: q.Beams, Start: start}))
					if ours = append(ours, time.Since(began).Seconds()); len(texts[0]) != len(start)+q.New {
						b.Fatal("the text ended early, so the two did not do the same work")
					}
				}
				tokens, theirs := float64(q.Texts*q.New), ask[float64](b, "seconds", q)
				b.ReportMetric(tokens/slices.Min(ours), "tokens/s")
				b.ReportMetric(tokens/theirs, "their-tokens/s")
				b.ReportMetric(theirs/slices.Min(ours), "ratio")
			}
		})
	}
}
