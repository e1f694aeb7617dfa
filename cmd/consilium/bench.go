package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"consilium/model"
)

func benchCommand() *cobra.Command {
	var config model.BenchConfig
	cmd := &cobra.Command{
		Use:     "bench MODEL",
		Short:   "Measure how fast this machine trains and runs a model",
		Example: "  consilium bench cnn --size 64",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("bench takes one model's name; 'consilium models' lists them")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&config.Size, "size", 224, "the input's side in pixels")
	flags.IntVar(&config.Channels, "channels", 3, "1 for grey, 3 for colour")
	flags.IntVar(&config.Batch, "batch", 16, "images in one training step")
	flags.IntVar(&config.Threads, "threads", 2, "cores to use")
	flags.StringVar(&config.Kernel, "kernel", "", "the `NAME` of the kernel to use (default: the fastest that this CPU has)")
	seconds, asJSON := flags.Float64("seconds", 5, "how long to train for"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !(*seconds > 0 && *seconds <= time.Hour.Seconds()) {
			return usageError(fmt.Errorf("--seconds is %g; choose more than 0 and at most 3600", *seconds))
		}
		config.Model, config.Duration = args[0], time.Duration(*seconds*float64(time.Second))
		result, err := model.Bench(cmd.Context(), config)
		if err != nil {
			// Bench reads and writes nothing, so short of an interrupt only its settings can fail it.
			return usageError(err)
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{
				"model": config.Model, "train_images_per_s": result.TrainImagesPerSecond, "infer_ms": result.InferMilliseconds, "kernel": result.Kernel,
				"infer_images_per_s": result.EncodeImagesPerSecond, "peak_gflops": result.PeakGFLOPS, "image_gflop": result.ImageGFLOP,
			})
		}
		printTable(cmd.OutOrStdout(), [][]string{
			{"model", fmt.Sprintf("%s on %[2]d×%[2]d×%d images", config.Model, config.Size, config.Channels)},
			{"kernel", fmt.Sprintf("%s, threads: %d, with a peak of %.0f GFLOPS", result.Kernel, config.Threads, result.PeakGFLOPS)},
			{"training", fmt.Sprintf("%.1f images a second, in batches of %d", result.TrainImagesPerSecond, config.Batch)},
			{"inference", fmt.Sprintf("%.2f ms for one image, and %.1f images a second in a batch", result.InferMilliseconds, result.EncodeImagesPerSecond)},
		})
		return nil
	}
	return cmd
}
