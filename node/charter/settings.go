package charter

import (
	"cmp"
	"time"

	"consilium/aggregate/codec"
)

// Settings is what the members have agreed on about the training. Each key is declared as a Setting, in node/task/keys or by its task.
//
// The charter's hash covers the CBOR keys and leaves zero values out. So a key
// added later must treat zero as the behaviour from before it existed.
type Settings struct {
	Rounds int    `toml:"rounds" cbor:"1,keyasint,omitempty"`
	Seed   int64  `toml:"seed" cbor:"2,keyasint,omitempty"`
	Task   string `toml:"task,omitempty" cbor:"17,keyasint,omitempty"`
	Model  struct {
		Name     string `toml:"name" cbor:"1,keyasint,omitempty"`
		Size     int    `toml:"size" cbor:"2,keyasint,omitempty"`
		Channels int    `toml:"channels" cbor:"3,keyasint,omitempty"`
		Patch    int    `toml:"patch" cbor:"4,keyasint,omitempty"`
		Head     string `toml:"head" cbor:"5,keyasint,omitempty"`
		Freeze   int    `toml:"freeze" cbor:"6,keyasint,omitempty"`
		Init     string `toml:"init" cbor:"7,keyasint,omitempty"`
		Norm     string `toml:"norm" cbor:"8,keyasint,omitempty"`
	} `toml:"model" cbor:"3,keyasint,omitempty"`
	Train struct {
		Epochs      int     `toml:"epochs" cbor:"1,keyasint,omitempty"`
		Batch       int     `toml:"batch" cbor:"2,keyasint,omitempty"`
		LR          float64 `toml:"lr" cbor:"3,keyasint,omitempty"`
		WeightDecay float64 `toml:"weight_decay" cbor:"4,keyasint,omitempty"`
		Optimiser   string  `toml:"optimiser" cbor:"5,keyasint,omitempty"`
		Schedule    string  `toml:"schedule" cbor:"6,keyasint,omitempty"`
		Loss        string  `toml:"loss" cbor:"7,keyasint,omitempty"`
		Smoothing   float64 `toml:"label_smoothing" cbor:"8,keyasint,omitempty"`
		Patience    int     `toml:"patience" cbor:"9,keyasint,omitempty"`
	} `toml:"train" cbor:"4,keyasint,omitempty"`
	Exchange struct {
		Density       float64  `toml:"density" cbor:"1,keyasint,omitempty"`
		MinSites      int      `toml:"min_sites" cbor:"2,keyasint,omitempty"`
		RoundTimeout  Duration `toml:"round_timeout" cbor:"3,keyasint,omitempty"`
		DropoutAfter  Duration `toml:"dropout_after" cbor:"4,keyasint,omitempty"`
		Participation float64  `toml:"participation" cbor:"5,keyasint,omitempty"`
		Summing       string   `toml:"summing,omitempty" cbor:"7,keyasint,omitempty"`

		Codec codec.Kind `toml:"codec,omitempty" cbor:"6,keyasint,omitempty"`
	} `toml:"exchange" cbor:"5,keyasint,omitempty"`
	Strategy struct {
		Name     string  `toml:"name" cbor:"1,keyasint,omitempty"`
		Mu       float64 `toml:"mu" cbor:"2,keyasint,omitempty"`
		Momentum float64 `toml:"momentum" cbor:"3,keyasint,omitempty"`
	} `toml:"strategy" cbor:"6,keyasint,omitempty"`
	Explain struct {
		Probe  int    `toml:"probe" cbor:"1,keyasint,omitempty"`
		Method string `toml:"method" cbor:"2,keyasint,omitempty"`
	} `toml:"explain" cbor:"7,keyasint,omitempty"`
	Preprocess struct {
		Window    string  `toml:"window" cbor:"1,keyasint,omitempty"`
		CLAHE     float64 `toml:"clahe" cbor:"2,keyasint,omitempty"`
		Normalise string  `toml:"normalise" cbor:"3,keyasint,omitempty"`

		TransformerNormalise string `toml:"transformer_normalise,omitempty" cbor:"4,keyasint,omitempty"`
	} `toml:"preprocess" cbor:"8,keyasint,omitempty"`
	Augment struct {
		Flip       string  `toml:"flip" cbor:"1,keyasint,omitempty"`
		Turn       float64 `toml:"turn" cbor:"2,keyasint,omitempty"`
		Shift      float64 `toml:"shift" cbor:"3,keyasint,omitempty"`
		Brightness float64 `toml:"brightness" cbor:"4,keyasint,omitempty"`
		Contrast   float64 `toml:"contrast" cbor:"5,keyasint,omitempty"`
	} `toml:"augment" cbor:"9,keyasint,omitempty"`
	Trust struct {
		OnAccuracy     string  `toml:"on_accuracy" cbor:"1,keyasint,omitempty"`
		OnFaithfulness string  `toml:"on_faithfulness" cbor:"2,keyasint,omitempty"`
		Floor          float64 `toml:"faithfulness_floor" cbor:"3,keyasint,omitempty"`
	} `toml:"trust" cbor:"11,keyasint,omitempty"`
	Privacy  Privacy  `toml:"privacy,omitempty" cbor:"10,keyasint,omitempty"`
	External External `toml:"external,omitempty" cbor:"12,keyasint,omitempty"`
	Report   Report   `toml:"report,omitempty" cbor:"13,keyasint,omitempty"`
	Decision struct {
		Rule string `toml:"rule" cbor:"1,keyasint,omitempty"`
	} `toml:"decision,omitempty" cbor:"14,keyasint,omitempty"`
	Data struct {
		Validation float64 `toml:"validation,omitempty" cbor:"1,keyasint,omitempty"`
		Test       float64 `toml:"test,omitempty" cbor:"2,keyasint,omitempty"`
		Unit       string  `toml:"unit,omitempty" cbor:"3,keyasint,omitempty"`
	} `toml:"data,omitempty" cbor:"16,keyasint,omitempty"`
	Study struct {
		Kind string `toml:"kind,omitempty" cbor:"1,keyasint,omitempty"`
	} `toml:"study,omitempty" cbor:"19,keyasint,omitempty"`
}

// The values of task. Classify is the word for a charter that leaves the key out, so Settings.Task never holds it.
const (
	Classify   = "classify"
	Multilabel = "multilabel"
)

// The values of study.kind. Train is the word for a charter that leaves the key out, so Settings.Study.Kind never holds it.
const (
	Train    = "train"
	Census   = "census"
	Evaluate = "evaluate"
)

// StudyKind is Train, Census or Evaluate.
func (s *Settings) StudyKind() string { return cmp.Or(s.Study.Kind, Train) }

// Privacy is all zero, and absent from the file, when it is off.
type Privacy struct {
	Epsilon float64 `toml:"epsilon" cbor:"1,keyasint,omitempty"`
	Delta   float64 `toml:"delta" cbor:"2,keyasint,omitempty"`
	Clip    float64 `toml:"clip" cbor:"3,keyasint,omitempty"`
	Scores  float64 `toml:"scores" cbor:"4,keyasint,omitempty"`
	// Unit is empty in a charter that leaves it to each site's data.
	Unit string `toml:"unit,omitempty" cbor:"5,keyasint,omitempty"`
}

// Protects says in words what ε is for.
func (p Privacy) Protects() string {
	return cmp.Or(p.Unit, "patient, or image that has no patient id")
}

// Private reports whether differential privacy is on.
func (s *Settings) Private() bool { return s.Privacy != Privacy{} }

// External is what a charter says of a trainer's model. All but Best are taken from the file in model.init,
// so that a site can open its store before it has that file.
type External struct {
	Values int    `toml:"values,omitempty" cbor:"1,keyasint,omitempty"`
	Means  string `toml:"means,omitempty" cbor:"2,keyasint,omitempty"`
	Best   string `toml:"best,omitempty" cbor:"3,keyasint,omitempty"`
}

// Report is what a charter says of a model that drafts reports.
type Report struct {
	Encoder       string  `toml:"encoder" cbor:"1,keyasint,omitempty"`
	Decoder       string  `toml:"decoder" cbor:"2,keyasint,omitempty"`
	Layers        int     `toml:"layers" cbor:"3,keyasint,omitempty"`
	Prefix        int     `toml:"prefix" cbor:"4,keyasint,omitempty"`
	Longest       int     `toml:"longest" cbor:"5,keyasint,omitempty"`
	Lambda        float64 `toml:"lambda" cbor:"6,keyasint,omitempty"`
	Drafts        int     `toml:"drafts" cbor:"7,keyasint,omitempty"`
	Beams         int     `toml:"beams" cbor:"8,keyasint,omitempty"`
	RewardFrom    int     `toml:"reward_from" cbor:"9,keyasint,omitempty"`
	BLEU          float64 `toml:"reward_bleu" cbor:"10,keyasint,omitempty"`
	RougeL        float64 `toml:"reward_rouge_l" cbor:"11,keyasint,omitempty"`
	FindingF1     float64 `toml:"reward_finding_f1" cbor:"12,keyasint,omitempty"`
	Hallucination float64 `toml:"reward_hallucination" cbor:"13,keyasint,omitempty"`
	// Terms is a path until its task has read it. A charter holds the list itself, even the built-in one, which a later release may change.
	Terms string `toml:"terms" cbor:"14,keyasint,omitempty"`
	Mask  string `toml:"mask,omitempty" cbor:"15,keyasint,omitempty"`
}

// Duration is written as 30s or 2h. It is a struct so that a bare number in a
// file is refused, not read as nanoseconds.
type Duration struct {
	Value time.Duration `cbor:"1,keyasint"`
}

func (d Duration) String() string { return d.Value.String() }

// MarshalText writes the duration with its unit.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.Value.String()), nil }

// UnmarshalText reads a duration with its unit.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Value, err = time.ParseDuration(string(text))
	return err
}
