package report

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"weak"

	"consilium/model"
	"consilium/model/hub"
	"consilium/model/internal/weights"
	"consilium/model/report/internal/bpe"
	"consilium/model/report/internal/encoder"
	"consilium/model/report/internal/gpt"
)

// frozen is all that a model takes from its files. It never changes.
type frozen struct {
	spec      Spec
	encoder   *encoder.Encoder
	tokenizer *bpe.Tokenizer
	base      *gpt.Base
	start     []float32 // the end of the state, as far as the files give it
}

// inUse holds what living models are made from, by their spec and their files' contents.
var inUse = struct {
	sync.Mutex
	byKey map[string]weak.Pointer[frozen]
}{byKey: map[string]weak.Pointer[frozen]{}}

func share(spec Spec, paths []string) (*frozen, error) {
	key := fmt.Sprint(spec.metadata())
	for _, path := range paths {
		key += contentKey(path)
	}
	inUse.Lock()
	defer inUse.Unlock()
	if f := inUse.byKey[key].Value(); f != nil {
		return f, nil
	}
	f, err := readFrozen(spec, paths)
	if err == nil {
		maps.DeleteFunc(inUse.byKey, func(_ string, f weak.Pointer[frozen]) bool { return f.Value() == nil })
		inUse.byKey[key] = weak.Make(f)
	}
	return f, err
}

// readStart reads up to a limit, and nothing of a file that weights.Read would refuse with the cause.
func readStart(w io.Writer, path string, limit int64) {
	if stat, err := os.Stat(path); err != nil || !stat.Mode().IsRegular() {
		return
	}
	if file, err := os.Open(path); err == nil {
		defer file.Close() //nolint:errcheck // only read
		_, _ = io.CopyN(w, file, limit)
	}
}

func contentKey(path string) string {
	digest := sha256.New()
	readStart(digest, path, model.MaxFileBytes+1)
	return string(digest.Sum(nil))
}

// maxMergesBytes is well above GPT-2's 456,318.
const maxMergesBytes = 4 << 20

// fetchAdvice names the command that gets a file, by hub.Fetch's name for it.
func fetchAdvice(name string) string {
	return fmt.Sprintf("get it with 'consilium models fetch %s', and name it in model.init", name)
}

func readFrozen(spec Spec, paths []string) (*frozen, error) {
	f, taken := &frozen{spec: spec}, map[string]string{}
	for _, path := range paths {
		role, err := f.take(path, len(paths) == 1)
		if err == nil && taken[role] != "" {
			err = fmt.Errorf("it is a second %s, beside %s; give only one", role, taken[role])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		taken[role] = path
	}
	switch {
	case f.encoder == nil:
		return nil, fmt.Errorf("%s lacks its encoder's file of weights; %s", Name, fetchAdvice(spec.Encoder))
	case f.tokenizer == nil:
		return nil, fmt.Errorf("%s lacks its vocabulary; %s", Name, fetchAdvice(hub.Vocabulary))
	case f.base == nil && spec.Decoder != small:
		return nil, fmt.Errorf("%s lacks its decoder's file of weights; %s", Name, fetchAdvice(spec.Decoder))
	case f.base == nil:
		f.base = gpt.NewBase(spec.decoder(), nil)
	}
	return f, nil
}

// take knows a file by its contents, and says what it was.
func (f *frozen) take(path string, alone bool) (role string, err error) {
	var start bytes.Buffer
	if readStart(&start, path, maxMergesBytes); bytes.HasPrefix(start.Bytes(), []byte(bpe.Header)) {
		if f.tokenizer, err = bpe.Parse(start.Bytes(), f.spec.decoder().Vocabulary); err != nil {
			err = fmt.Errorf("it is not GPT-2's vocabulary (%w); delete it, %s", err, fetchAdvice(hub.Vocabulary))
		}
		return "vocabulary", err
	}
	file, err := weights.Read(path)
	switch {
	case err != nil:
		return "", fmt.Errorf("%w ('consilium models fetch %s' gets the files that it takes)", err, Name)
	case file.Metadata[weights.ArchitectureKey] == Name && !alone:
		return "", fmt.Errorf("it is a whole %s, with its encoder and vocabulary; give it alone", Name)
	case file.Metadata[weights.ArchitectureKey] == Name:
		return Name, f.continueFrom(file)
	case gpt.IsIn(file) && f.spec.Decoder == small:
		return "", fmt.Errorf("it holds a GPT-2, and the small decoder starts from scratch; leave it out, or choose the decoder distilgpt2 or gpt2")
	case gpt.IsIn(file):
		if err = f.takeDecoder(file); err != nil {
			err = fmt.Errorf("it does not hold %s (%w); for the right file, %s", f.spec.Decoder, err, fetchAdvice(f.spec.Decoder))
		}
		return "decoder", err
	}
	if f.encoder, err = encoder.New(f.spec.Image(), file, ""); err != nil {
		err = fmt.Errorf("it does not hold %s (%w); for the right file, %s", f.spec.Encoder, err, fetchAdvice(f.spec.Encoder))
	}
	return "encoder", err
}

func (f *frozen) takeDecoder(file *weights.File) error {
	config := f.spec.decoder()
	all, err := config.Read(file)
	if err == nil {
		_, fixed := config.Len()
		f.base, f.start = gpt.NewBase(config, slices.Clip(all[:fixed])), all[fixed:]
	}
	return err
}
