package charter

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"consilium/model"
	"consilium/model/report"
)

const hashPrefix = "sha256:"

var byHash = regexp.MustCompile(`^(sha256:[0-9a-f]{64}(,sha256:[0-9a-f]{64}){0,2})?$`)

// Pretrained lists the SHA-256, in hexadecimal, of each file that a charter's model starts from.
func (s *Settings) Pretrained() (hashes []string) {
	for entry := range strings.SplitSeq(s.Model.Init, ",") {
		if hash, isHash := strings.CutPrefix(entry, hashPrefix); isHash {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

// InitFiles lists the paths in model.init. A charter's settings have hashes in their place.
func (s *Settings) InitFiles() []string {
	switch {
	case byHash.MatchString(s.Model.Init):
		return nil
	case s.hasTrainer() || !s.drafts() && len(s.Spec().Backbones()) == 1: // whose path may hold a comma
		return []string{s.Model.Init}
	}
	paths := strings.Split(s.Model.Init, ",")
	for i, path := range paths {
		paths[i] = strings.TrimSpace(path)
	}
	return paths
}

// ApplyDefaults gives the keys that were not chosen the values that suit the codec, the privacy and the model.
// It leaves what the pretrained weights decide to tasks.ApplyDefaults, which calls it.
func (s *Settings) ApplyDefaults(chosen map[string]bool) error {
	if s.suitCodec(chosen); s.hasTrainer() {
		if chosen[DecisionKey] { // perhaps before model.name was
			s.Decision.Rule = cmp.Or(s.Decision.Rule, "balanced")
		}
		return nil
	}
	if s.drafts() {
		return s.suitReport(chosen)
	}
	if s.Private() {
		s.suitPrivacy(chosen)
	}
	spec := s.Spec()
	unless(chosen["model.size"], &s.Model.Size, cmp.Or(spec.DefaultSize(), s.Model.Size))
	switch {
	case chosen["train.lr"]:
	case s.Train.Optimiser != "sgd":
		s.Train.LR = spec.LearningRate(s.Model.Init != "")
	case s.Private(): // clipping keeps the steps small
		s.Train.LR = 0.25
	default:
		s.Train.LR = 25 * spec.LearningRate(s.Model.Init != "")
	}
	return nil
}

// The keys that pretrained weights decide, unless they are chosen.
const (
	NormaliseKey            = "preprocess.normalise"
	TransformerNormaliseKey = "preprocess.transformer_normalise"
)

// The other sites have the weights without their config, so the charter carries what it said.
func (s *Settings) transformerNormaliseSetting() Setting {
	field := &s.Preprocess.TransformerNormalise
	setting := checked(TransformerNormaliseKey, field, model.Normalisations, nil,
		"what the pretrained transformer of hvr18 or hsd121 was trained with. The default comes from its weights")
	setting.valid = func() bool { return model.CheckNormalise(*field) == nil }
	return setting
}

// KeepPreprocessing prepares images as they were for an exported model, but for the keys that were chosen.
func (s *Settings) KeepPreprocessing(exported model.Spec, chosen map[string]bool) {
	unless(chosen["model.size"], &s.Model.Size, exported.Size)
	unless(chosen["model.channels"], &s.Model.Channels, exported.Channels)
	unless(chosen["preprocess.window"], &s.Preprocess.Window, exported.Window)
	unless(chosen["preprocess.clahe"], &s.Preprocess.CLAHE, exported.CLAHE)
}

// TakeNormalisation sets a key that was not chosen to what pretrained weights were trained with.
func (s *Settings) TakeNormalisation(key string, origin model.Origin, chosen map[string]bool) error {
	if chosen[key] {
		return nil
	}
	normalise, err := origin.Normalise()
	if err != nil {
		return fmt.Errorf("weights %s: %w; put their config.json or preprocessor_config.json beside them as %s, "+
			"or add --set %s=MEAN/STD from their makers' notes (imagenet for torchvision's)", origin.Path, err, filepath.Base(model.ConfigPath(origin.Path)), key)
	}
	_, err = s.Set(key + "=" + normalise)
	return err
}

// ToFetch lists what model.Fetch must get for a model, or for a pretrained decoder of reports or its vocabulary, and returns the settings that use it.
func ToFetch(name string) (s Settings, files []string, err error) {
	s = Defaults()
	if s.Model.Name = name; name == "distilgpt2" || name == "gpt2" {
		s.Model.Name, s.Report.Decoder = report.Name, name
	}
	if name == model.Vocabulary {
		return s, []string{name}, nil
	}
	if s.drafts() {
		return s, s.reportSpec().Files(), nil
	}
	spec := model.Spec{Name: name}
	if err := spec.Check(); err != nil {
		return s, nil, err
	}
	return s, spec.Backbones(), nil
}

// pin replaces the paths in model.init by their files' hashes.
func (s *Settings) pin() error {
	var entries []string
	for _, path := range s.InitFiles() {
		hash, err := HashFile(path)
		if err != nil {
			return fmt.Errorf("model.init: %w; check the path", err)
		}
		entries = append(entries, hashPrefix+hash)
	}
	s.Model.Init = cmp.Or(strings.Join(entries, ","), s.Model.Init)
	return nil
}

// HashFile is the hash by which a charter would name a file of weights.
func HashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // only read
	hash := sha256.New()
	_, err = io.Copy(hash, io.LimitReader(file, model.MaxFileBytes+1))
	return hex.EncodeToString(hash.Sum(nil)), err
}
