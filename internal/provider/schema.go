package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// Optional arguments. Their defaults are applied on reading, and stay out of
// the state, so that a new one never shows as a change.

type (
	attributes = map[string]schema.Attribute
	blocks     = map[string]schema.Block
)

func textArg(description string) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, MarkdownDescription: description}
}

func numberArg(description string) schema.Int64Attribute {
	return schema.Int64Attribute{Optional: true, MarkdownDescription: description}
}

func flagArg(description string) schema.BoolAttribute {
	return schema.BoolAttribute{Optional: true, MarkdownDescription: description}
}

func listArg(description string) schema.ListAttribute {
	return schema.ListAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: description}
}

func setArg(description string) schema.SetAttribute {
	return schema.SetAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: description}
}

func mapArg(description string) schema.MapAttribute {
	return schema.MapAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: description}
}

func computedText(description string) schema.StringAttribute {
	return schema.StringAttribute{Computed: true, MarkdownDescription: description}
}

func singleBlock(description string, arguments attributes, inner blocks) schema.Block {
	return schema.SingleNestedBlock{MarkdownDescription: description, Attributes: arguments, Blocks: inner}
}

func repeatedBlock(description string, arguments attributes, inner blocks) schema.Block {
	return schema.ListNestedBlock{MarkdownDescription: description, NestedObject: schema.NestedBlockObject{Attributes: arguments, Blocks: inner}}
}
