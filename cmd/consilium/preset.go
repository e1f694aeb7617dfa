package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"consilium/node/charter"
	"consilium/testnet"
)

type settingsReader = func(first ...string) (charter.Settings, error)

// presetFlag adds --preset, and returns a reader that puts the preset beneath the other flags.
func presetFlag(cmd *cobra.Command, o *testnet.Options, read settingsReader) settingsReader {
	flags := cmd.Flags()
	name := flags.String("preset", "", "start from the published set-up `NAME`, which other flags override: "+testnet.PresetNames())
	return func(varied ...string) (charter.Settings, error) {
		if !flags.Changed("preset") {
			return read(varied...)
		}
		preset, err := testnet.FindPreset(*name)
		if err != nil {
			return charter.Settings{}, usageError(err)
		}
		if !flags.Changed("sites") {
			o.Sites = preset.Sites
		}
		own, _ := flags.GetStringArray("set") // which settingsFlags has added
		given := preset.Settings(slices.Concat(varied, own))
		settings, err := read(slices.Concat(given, varied)...)
		if errors.Is(err, fs.ErrNotExist) && slices.Contains(given, "model.init="+settings.Model.Init) {
			err = fmt.Errorf("%s starts from %s, and that is not in this folder; run 'consilium models fetch %s', or add --set model.init=FILE",
				*name, settings.Model.Init, settings.Model.Name)
		}
		return settings, err
	}
}
