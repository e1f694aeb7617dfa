// Command trainer is a trainer that needs no Python, written from docs/trainer-protocol.md alone. Its weights
// learn to be 1. Tests make it misbehave by a word in the file that is its data.
package main

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

type object = map[string]any

var (
	outputs  = flag.Int("outputs", 4, "the first side of the trained tensor")
	untied   = flag.Bool("untied", false, "leave out the tied tensor, which doubles the file")
	classes  = flag.Bool("classes", false, "score two classes too")
	patients = flag.Bool("patients", false, "score more cases, name their patients, and predict")

	conn    net.Conn
	data    string
	weights []float32 // conv, mean, steps
)

func send(id int, body object, payload []byte) {
	body["id"] = id
	encoded, _ := json.Marshal(body)
	_ = binary.Write(conn, binary.LittleEndian, []uint32{uint32(len(encoded)), uint32(len(payload))})
	_, _ = (&net.Buffers{encoded, payload}).WriteTo(conn)
}

func encode(values []float32) []byte {
	raw, _ := binary.Append(nil, binary.LittleEndian, values)
	return raw
}

func told(word string) bool {
	text, _ := os.ReadFile(data)
	return strings.TrimSpace(string(text)) == word
}

func main() {
	flag.Parse()
	if flag.Arg(0) == "child" {
		time.Sleep(time.Minute)
		return
	}
	var err error
	if conn, err = net.Dial("unix", os.Getenv("CONSILIUM_SOCKET")); err != nil {
		log.Fatal(err)
	}
	fmt.Println("pid", os.Getpid())
	weights = make([]float32, *outputs*6+2)
	for in := bufio.NewReader(conn); ; {
		var lengths [2]uint32
		if binary.Read(in, binary.LittleEndian, &lengths) != nil {
			return
		}
		raw := make([]byte, lengths[0]+lengths[1])
		var request struct {
			ID   int
			Ask  string
			With struct {
				Data    string
				Probe   int
				Paths   []string
				Seed    any
				Seconds *float64
			}
		}
		if _, err := io.ReadFull(in, raw); err != nil || json.Unmarshal(raw[:lengths[0]], &request) != nil {
			return
		}
		switch id, payload := request.ID, raw[lengths[0]:]; request.Ask {
		case "describe":
			data = request.With.Data
			fmt.Println("seed", request.With.Seed)
			describe(id)
		case "dump":
			send(id, object{}, append(encode(weights), 1, 0, 1))
		case "fix":
			fmt.Println("mask", payload)
			send(id, object{}, nil)
		case "load":
			_, _ = binary.Decode(payload, binary.LittleEndian, weights)
			send(id, object{}, nil)
		case "train":
			train(id, request.With.Seconds)
		case "score":
			score(id, request.With.Probe)
		case "predict":
			predict(id, request.With.Paths)
		}
	}
}

func describe(id int) {
	if told("refuse") {
		log.Fatal("ModuleNotFoundError: No module named 'monai'")
	}
	shape := []int{*outputs, 2, 3}
	if told("reshape") {
		shape = []int{*outputs, 3, 2}
	}
	body := object{
		"protocol": 1, "count": 10, "predicts": *patients, "means": []object{{"name": "error", "worst": 1, "best": 0}},
		"tensors": []object{
			{"name": "conv", "shape": shape, "dtype": "F32", "kind": "trained"},
			{"name": "deconv", "shape": shape, "dtype": "F32", "kind": "tied", "same_as": "conv"},
			{"name": "mask", "shape": []int{3}, "dtype": "BOOL", "kind": "fixed"},
			{"name": "mean", "shape": []int{1}, "dtype": "F32", "kind": "statistic"},
			{"name": "steps", "shape": []int{}, "dtype": "I64", "kind": "counter"},
		},
	}
	if *untied {
		body["tensors"] = slices.Delete(body["tensors"].([]object), 1, 2)
	}
	if *classes {
		body["classes"] = []string{"0", "1"}
	}
	send(id, body, nil)
}

func train(id int, seconds *float64) {
	send(id, object{"progress": 0.5}, nil)
	for told("hang") {
		time.Sleep(10 * time.Millisecond)
	}
	last := len(weights) - 1
	for i := range weights[:last] {
		weights[i] += (1 - weights[i]) / 2
	}
	weights[last]++
	switch {
	case told("exit"):
		child := exec.Command(os.Args[0], "child")
		_ = child.Start()
		fmt.Printf("child %d\n10%%\r20%%\r\x1b[31mCUDA out of memory\r\n", child.Process.Pid)
		os.Exit(3)
	case told("garble"):
		_, _ = conn.Write([]byte("epoch 1, loss 0.5\n"))
		return
	case told("short"):
		send(id, object{"loss": 0}, encode(weights[1:]))
		return
	case told("slow") && seconds != nil:
		time.Sleep(time.Duration(*seconds * float64(time.Second)))
		send(id, object{"cut": true}, encode(weights))
		return
	case told("nan"):
		weights[0] = float32(math.NaN())
	case told("vast"):
		weights[last-1] = 5e6
	case told("ruin"):
		weights[0] = -100
	}
	send(id, object{"loss": math.Abs(float64(1 - weights[1]))}, encode(weights))
}

func score(id, probe int) {
	body := object{"means": object{"error": object{"mean": math.Abs(float64(1 - weights[0])), "count": 50}}}
	var probabilities []float32
	if *classes {
		body["labels"], probabilities = []int{0, 1, 1}, []float32{0.9, 0.1, 0.2, 0.8, 0.6, 0.4}
	}
	if *patients { // twelve, with three cases each
		var labels []int
		var ids []string
		probabilities = nil
		for i := range 36 {
			p := float32(i*7%10+3*(i/3%2)+1) / 14
			labels, ids, probabilities = append(labels, i/3%2), append(ids, fmt.Sprint("=p", i/3)), append(probabilities, 1-p, p)
		}
		body["labels"], body["patients"] = labels, ids
	}
	if told("logits") {
		probabilities[0] = 3
	}
	if told("unscorable") {
		body["means"] = object{"error": object{"mean": nil, "count": 50}}
	}
	if *classes && probe > 0 {
		body["maps"] = []object{{
			"image": 1, "label": 1, "class": 1, "probability": 0.8, "deletion_auc": 0.25, "faithfulness": 0.5, "increase_in_confidence": 0.1,
			"width": 2, "cells": []float32{0, 1, 0.5, 0}, "picture_width": 4, "pixels": make([]byte, 4*4*3),
		}}
	}
	send(id, body, encode(probabilities))
}

// predict reads the second class's probability from each file.
func predict(id int, paths []string) {
	problems, probabilities := make([]string, len(paths)), []float32{}
	for i, path := range paths {
		var p float32
		text, _ := os.ReadFile(path)
		if _, err := fmt.Sscan(string(text), &p); err != nil {
			problems[i] = "it is no number"
		}
		probabilities = append(probabilities, 1-p, p)
	}
	send(id, object{"problems": problems}, encode(probabilities))
}
