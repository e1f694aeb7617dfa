// Package head finishes a classifier from statistics that add up across sites.
package head
