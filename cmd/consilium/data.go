package main

import (
	"errors"
	"fmt"
	"image/png"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"consilium/model/data"
	"consilium/model/report/mask"
	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/task"
	"consilium/testnet"
)

const dataHelp = "the `PATH` of a folder of class folders, a CSV or .xlsx manifest, or a MedMNIST .npz"

func dataCommand() *cobra.Command {
	return parent("data", "Check or prepare images, or have a site take in new ones", dataCheckCommand(), dataPrepareCommand(), dataReloadCommand())
}

// arrangementFlags adds the flags that go wherever data is named.
func arrangementFlags(cmd *cobra.Command, a *data.Arrangement) {
	flags := cmd.Flags()
	flags.StringVar(&a.Layout, "layout", "", "what the `FOLDERS` name: class (the default), patient/class or class/patient")
	flags.StringVar(&a.PathColumn, "path-column", "", "the `NAME` of a manifest's column of files (default path)")
	flags.StringArrayVar((*[]string)(&a.LabelColumn), "label-column", nil, "the `NAME` of its column of classes (default label); repeat it for one-hot columns, or a column for each finding")
	flags.StringVar(&a.LabelSeparator, "label-separator", "", "the `CHAR` that parts several findings in a cell (default: | or ;, or what the sheet shows)")
	flags.StringVar(&a.PatientColumn, "patient-column", "", "the `NAME` of its column of patient ids (default patient, if there is one)")
	flags.StringVar(&a.SplitColumn, "split-column", "", "the `NAME` of its column of train, val and test (default split, if there is one)")
	flags.StringVar(&a.CaseColumn, "case-column", "", "with data.unit=case, the `NAME` of its column whose equal cells make one case")
	flags.StringVar(&a.Sheet, "sheet", "", "the `NAME` of a workbook's sheet (default: the one that has the columns)")
	flags.StringArrayVar(&a.ClassMap, "class-map", nil, "rename a class, as `FROM=TO`, or give blank cells one, as =TO; may be repeated")
	flags.StringArrayVar(&a.Exclude, "exclude", nil, "leave out the files and folders that match a `GLOB`; may be repeated")
	flags.IntVar(&a.Blocks, "blocks", 0, "where there are no patient ids, count `N` neighbouring files as one patient")
}

func printWarnings(w io.Writer, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(w, "Warning:", plain(warning))
	}
}

// dataReport is what data check finds.
type dataReport struct {
	Task            string         `json:"task"`
	Images          int            `json:"images"`
	Cases           int            `json:"cases"` // which the classes and the splits count; an image is one unless data.unit is case
	Patients        int            `json:"patients"`
	Classes         map[string]int `json:"classes"`
	Unknown         map[string]int `json:"unknown,omitempty"` // the images on which each finding is
	Train           int            `json:"train_count"`
	Validation      int            `json:"validation_count"`
	Test            int            `json:"test_count"`
	Skipped         []data.Skipped `json:"skipped"`
	Duplicates      int            `json:"duplicates"`
	DuplicateGroups [][]string     `json:"duplicate_groups"`
	Warnings        []string       `json:"warnings"`
	Masked          *mask.Summary  `json:"masked,omitempty"`
}

func dataCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check PATH",
		Short: "Read labelled images, and say what could make a score on them false",
		Long: "Read labelled images as training would, and say what could make a score on them false.\n" +
			"PATH is a folder of class folders, a CSV or .xlsx manifest, or a MedMNIST .npz.",
		Example: "  consilium data check scans/ --layout patient/class --preview sheet.png --set preprocess.window=lung",
		Args:    arguments("PATH"),
	}
	var arrangement data.Arrangement
	arrangementFlags(cmd, &arrangement)
	var classes []string
	classesFlag(cmd, &classes)
	preview := cmd.Flags().String("preview", "", "write a PNG `FILE` with some images of each class, as the model will see them")
	readSettings, asJSON := settingsFlags(cmd, testnet.Defaults()), jsonFlag(cmd)
	_ = cmd.Flags().MarkHidden("rounds") // fails for a flag that is not defined
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		settings, err := readSettings()
		if err := errors.Join(err, usageError(arrangement.Check())); err != nil {
			return err
		}
		if *preview != "" {
			if _, err := previewFile(*preview).check(); err != nil {
				return err
			}
		}
		o := task.SpecForSettings(&settings).DataOptions()
		o.Arrangement = arrangement
		if _, err := task.Split(&settings, &o); err != nil {
			return err
		}
		reader := testnet.Options{Data: args[0], Settings: settings, Classes: classes, TaskChosen: choseTask(cmd)}
		src, err := reader.OpenData(cmd.Context(), o)
		if lost, many := errors.AsType[*data.LossError](err); many {
			printSomeSkipped(cmd.ErrOrStderr(), lost.Files, math.MaxInt)
		}
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, src.Close()) }()
		if *preview != "" {
			if err := writePreview(cmd.ErrOrStderr(), *preview, src.All); err != nil {
				return err
			}
		}
		report := newDataReport(src)
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), report)
		}
		printDataReport(cmd.OutOrStdout(), report, src)
		return nil
	}
	return cmd
}

func writePreview(notes io.Writer, path string, set *data.Set) error {
	sheet, err := set.Sheet()
	if err != nil {
		return err
	}
	return previewFile(path).write(notes, func(w io.Writer) error { return png.Encode(w, sheet) })
}

func newDataReport(src *data.Source) dataReport {
	r := dataReport{
		Images: src.All.Slices().Len(), Cases: src.All.Len(), Patients: src.All.Patients(), Classes: map[string]int{},
		Train: src.Train.Len(), Validation: src.Validation.Len(), Test: src.Test.Len(),
		Skipped: src.Skipped, DuplicateGroups: append([][]string{}, src.Duplicates...), Warnings: append([]string{}, src.Warnings...),
		Masked: maskedIn(src.All),
	}
	for class, count := range src.All.Counts() {
		r.Classes[src.All.Classes()[class]] = count
	}
	if r.Task = charter.Classify; src.All.Multilabel() {
		r.Task, r.Unknown = charter.Multilabel, map[string]int{}
		for finding, count := range src.All.Unknown() {
			r.Unknown[src.All.Classes()[finding]] = count
		}
	}
	for _, group := range src.Duplicates {
		r.Duplicates += len(group) - 1
	}
	if err := src.Trainable(); err != nil {
		r.Warnings = append(r.Warnings, fmt.Sprintf("On its own, this data %v.", err))
	}
	return r
}

func printDataReport(w io.Writer, r dataReport, src *data.Source) {
	colour := map[int]string{1: "grey", 3: "colour"}[src.All.Channels()]
	if src.All.OfCases() {
		fmt.Fprintf(w, "Cases: %d. ", r.Cases)
	}
	fmt.Fprintf(w, "Images: %d, read in %s at %d px. Patients, or %s with no id: %d.\n\n", r.Images, colour, src.All.Size(), samples(src.All.OfCases()), r.Patients)
	rows := [][]string{{"class"}}
	for _, class := range src.All.Classes() {
		rows = append(rows, []string{class})
	}
	rows[0] = append(rows[0], samples(src.All.OfCases()), "train", "validation", "test")
	for _, set := range []*data.Set{src.All, src.Train, src.Validation, src.Test} {
		for class, count := range set.Counts() {
			rows[class+1] = append(rows[class+1], strconv.Itoa(count))
		}
	}
	if src.All.Multilabel() {
		rows[0] = slices.Concat([]string{"finding"}, rows[0][1:], []string{"unknown"})
		for finding, count := range src.All.Unknown() {
			rows[finding+1] = append(rows[finding+1], strconv.Itoa(count))
		}
	}
	printTable(w, rows)
	fmt.Fprintln(w)
	printMasked(w, r.Masked)
	printSkipped(w, r.Skipped)
	if printWarnings(w, r.Warnings); len(r.Warnings) == 0 {
		fmt.Fprintln(w, "No warnings.")
	}
}

func dataReloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Take in new, changed and deleted images at the next round",
		Long: "Read the data that site.toml names again, decoding only what is new or changed. A running node\n" +
			"goes on meanwhile, and trains on the result from its next round. New images move no patient\n" +
			"to another side, unless they name a split or shift the --blocks.",
	}
	return asking(cmd, "", admin.Site.Reload, func(w io.Writer, images admin.Images) {
		printFindings(cmd.ErrOrStderr(), images)
		when := "when it next runs"
		if images.Running {
			when = "from its next round"
		}
		if images.ByTrainer {
			fmt.Fprintf(w, "The trainer has %d cases to train on. The node uses them %s.\n", images.Train, when)
			return
		}
		fmt.Fprintf(w, "Images to train on: %d, to validate: %d, to test: %d. The node uses them %s.\n", images.Train, images.Validation, images.Test, when)
	})
}

func printFindings(w io.Writer, images admin.Images) {
	printSkipped(w, images.Skipped)
	printWarnings(w, images.Warnings)
}
