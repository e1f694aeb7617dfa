package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"

	"github.com/spf13/cobra"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/lineage"
	"consilium/model/metrics"
	"consilium/node"
)

const (
	validationSplit, testSplit, allSplits = "validation", "test", "all"

	heldOutHeading = "On this site's held-out images:"
)

// labelled says which images a model is scored on.
type labelled struct {
	path, home, by string
	homeStudy      string
	split          string // empty until the data has decided it
	seed           uint64
	arrangement    data.Arrangement
	models         []string // the files of those that are scored
	study          string   // whose split the first of them names
	notes          []string // on who is held out
}

func labelledFlags(cmd *cobra.Command) *labelled {
	l, flags := new(labelled), cmd.Flags()
	flags.StringVar(&l.path, "data", "", dataHelp)
	arrangementFlags(cmd, &l.arrangement)
	flags.StringVar(&l.home, "home", "", "the `DIR` of a site, whose images are used")
	flags.StringVar(&l.homeStudy, "study", "", "with --home, "+studyHelp)
	flags.StringVar(&l.split, "split", "", "the `SPLIT` to score: validation, test or all (default: test, or all if --data names no test split)")
	flags.Uint64Var(&l.seed, "seed", 0, "the seed of the run, which chose the splits that --data does not name, for a model that does not say")
	flags.StringVar(&l.by, "by", "", "also give the results for each value in this `COLUMN` of the manifest, such as sex")
	return l
}

func (l *labelled) check(cmd *cobra.Command) error {
	if l.path == "" && !cmd.Flags().Changed("data") && !cmd.Flags().Changed("home") {
		l.home = os.Getenv(homeVariable)
	}
	err := l.arrangement.Check()
	switch {
	case l.path != "" && l.home != "":
		err = errors.New("--data and --home both name images; drop one")
	case l.path == "" && l.home == "":
		err = errors.New("no images are named; add --data PATH, or a site's --home DIR")
	case l.home == "" && l.homeStudy != "":
		err = errors.New("--study names one of a site's studies; drop it, or use --home")
	case l.home != "" && !reflect.ValueOf(l.arrangement).IsZero():
		err = errors.New("a site's site.toml says how its data is arranged; drop the flags for that, or use --data")
	case l.home != "" && cmd.Flags().Changed("seed"):
		err = errors.New("a site's charter holds the seed of its splits; drop --seed, or use --data")
	case cmd.Flags().Changed("split") && !slices.Contains([]string{validationSplit, testSplit, allSplits}, l.split):
		err = fmt.Errorf("there is no split %q; choose validation, test or all", l.split)
	}
	if err != nil {
		return usageError(err)
	}
	return nil
}

// open prepares the images for a model. The caller closes the source.
func (l *labelled) open(ctx context.Context, spec model.Spec) (src *data.Source, err error) {
	if l.home != "" {
		src, l.notes, err = node.Images(ctx, node.Place{Dir: l.home, Study: l.homeStudy}, spec, l.by, l.models...)
		return src, err
	}
	o := spec.DataOptions()
	o.Arrangement, o.GroupColumn, o.Seed = l.arrangement, l.by, l.seed
	var own, all lineage.Lineage
	for i, path := range l.models {
		file, err := lineage.Read(path)
		if err != nil {
			return nil, err
		}
		if all = all.With(file.Lineage...); i == 0 && len(all) > 0 {
			own, l.study = all, all[len(all)-1].Name
			own.Split(&o, nil)
		}
	}
	if src, err = data.Open(ctx, l.path, o); err == nil {
		l.notes = src.KeepApart(all[len(own):].Earlier(nil))
	}
	return src, err
}

// choose settles the split, and notes what could make its scores false.
func (l *labelled) choose(notes io.Writer, src *data.Source) (*data.Set, error) {
	const flatters = "Any that the model trained on will flatter it."
	switch {
	case l.split == allSplits:
		fmt.Fprintln(notes, "Every image counts.", flatters)
		return src.All, nil
	case l.split == "" && l.home == "" && !src.NamedTest:
		l.split = allSplits
		fmt.Fprintln(notes, "The data names no test split, so every image counts.", flatters)
		return src.All, nil
	}
	set, named, purpose := src.Validation, src.NamedValidation, "validation"
	if l.split != validationSplit {
		l.split, set, named, purpose = testSplit, src.Test, src.NamedTest, "testing"
	}
	printWarnings(notes, l.notes)
	switch {
	case set.Len() == 0 && l.home != "":
		return nil, fmt.Errorf("the site in %s holds out no image for %s; add images, or a %s folder", l.home, purpose, l.split)
	case set.Len() == 0:
		return nil, fmt.Errorf("%s holds out no image for %s; add images, or a %s folder, or give --split all", l.path, purpose, l.split)
	case !named && l.study != "":
		fmt.Fprintf(notes, "The data names no %s split, so these are the patients that the model's study, %q, holds out.\n", l.split, l.study)
	case !named && l.home == "":
		fmt.Fprintf(notes, "The data names no %s split, so these are the patients that seed %d holds out. If the model's run had another, give it as --seed.\n", l.split, l.seed)
	}
	return set, nil
}

func (l *labelled) heading() string {
	switch {
	case l.split == allSplits:
		return ""
	case l.home == "":
		return fmt.Sprintf("On the %s split of %s:\n", l.split, plain(l.path))
	case l.split == validationSplit:
		return "On this site's validation images:\n"
	}
	return heldOutHeading + "\n"
}

// compare scores another model on the images of a study, each prepared in that model's own way.
func (l *labelled) compare(ctx context.Context, study metrics.Study, set *data.Set, other *model.Model) (c metrics.Comparison, err error) {
	src, err := l.open(ctx, other.Spec())
	if err != nil {
		return c, err
	}
	outcomes, err := other.OutcomesLike(ctx, set, src.All)
	if err = errors.Join(err, src.Close()); err != nil {
		return c, err
	}
	return metrics.Compare(ctx, metrics.Predictions{Classes: set.Classes(), Outcomes: study.Outcomes, Units: set.Units()}, outcomes)
}
