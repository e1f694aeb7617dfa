package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"consilium/model"
)

const safetensorsExtension, onnxExtension = ".safetensors", ".onnx"

func isONNX(path string) bool { return strings.EqualFold(filepath.Ext(path), onnxExtension) }

// exportFile is where export writes, in the format that the extension names.
func exportFile(path string) (outFile, error) {
	file := modelFile(path)
	switch {
	case path == "":
		return file, usageError(errors.New("no file is named; add --out FILE"))
	case isONNX(path):
		// The first release wrote safetensors under any name.
		file.replaces = func(path string) bool { return startsWith(model.ONNXStart)(path) || isModel(path) }
	case !strings.EqualFold(filepath.Ext(path), safetensorsExtension):
		return file, usageError(fmt.Errorf("the name %s does not say which format to write; end it in %s or %s", path, safetensorsExtension, onnxExtension))
	}
	return file, nil
}

// refuseONNX is for the commands that write only safetensors.
func refuseONNX(path string) error {
	if isONNX(path) {
		return usageError(fmt.Errorf("this command writes safetensors; name a %s file, and then run 'consilium export --weights FILE --out %s'", safetensorsExtension, path))
	}
	return nil
}

// convert writes a model's file as ONNX. Its errors call the model by name.
func convert(w io.Writer, path, name string) error {
	m, err := model.Load(path)
	switch {
	case errors.Is(err, model.ErrDrafts):
		return fmt.Errorf("%s drafts reports, and only a classifier can be written as ONNX; keep it as %s, for 'consilium report'", name, safetensorsExtension)
	case err != nil && isModel(path):
		return fmt.Errorf("%s is a trainer's, and only that program knows its layers; load the %s file there, and use torch.onnx.export", name, safetensorsExtension)
	case err != nil:
		return err
	}
	return m.SaveONNX(w)
}

func exportWeights(cmd *cobra.Command, weights string, file outFile, asJSON bool) error {
	if !isONNX(file.path) {
		return usageError(errors.New("--weights turns a model into ONNX; name an " + onnxExtension + " file as --out"))
	}
	if sameFile(weights, file.path) {
		return fmt.Errorf("%s is the model's own file, and was left alone; rename it to end in %s first", weights, safetensorsExtension)
	}
	digest, err := writeHashed(cmd, file, func(w io.Writer) error { return convert(w, weights, weights) })
	if err != nil {
		return err
	}
	return printWritten(cmd, file, digest, asJSON, "")
}

// inFormatOf writes the safetensors that get gives, as the file's name asks.
func inFormatOf(file outFile, w io.Writer, get func(io.Writer) error) error {
	if !isONNX(file.path) {
		return get(w)
	}
	scratch, err := os.CreateTemp(filepath.Dir(file.path), ".consilium-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(scratch.Name()) }() // it holds only what the result does
	if err := errors.Join(get(scratch), scratch.Close()); err != nil {
		return err
	}
	return convert(w, scratch.Name(), "the federation's model")
}
