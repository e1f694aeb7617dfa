package data

import (
	"image"
	"io"

	"github.com/bep/imagemeta"
	"github.com/disintegration/imaging"
)

// upright holds, by EXIF orientation, what undoes it.
var upright = map[int]func(image.Image) *image.NRGBA{
	2: imaging.FlipH, 3: imaging.Rotate180, 4: imaging.FlipV,
	5: imaging.Transpose, 6: imaging.Rotate270, 7: imaging.Transverse, 8: imaging.Rotate90,
}

func turnUpright(img image.Image, orientation int) image.Image {
	if turn := upright[orientation]; turn != nil {
		return turn(img)
	}
	return img
}

var tagged = map[string]imagemeta.ImageFormat{"jpeg": imagemeta.JPEG, "png": imagemeta.PNG, "webp": imagemeta.WebP}

// exifOrientation reads the tag, which the decoders ignore.
func exifOrientation(file io.ReadSeeker, format string) (orientation int) {
	kind, hasTags := tagged[format]
	if !hasTags {
		return 0
	}
	// Viewers too show an image whose tags are damaged as it is stored.
	_, _ = imagemeta.Decode(imagemeta.Options{R: file, ImageFormat: kind, Sources: imagemeta.EXIF, HandleTag: func(tag imagemeta.TagInfo) error {
		if value, isShort := tag.Value.(uint16); isShort && tag.Namespace == "IFD0" && tag.Tag == "Orientation" {
			orientation = int(value)
		}
		return nil
	}})
	return orientation
}
