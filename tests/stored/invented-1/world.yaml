# Made by nextstate, and yours to correct. docs/world.md explains every key.
format: 1
domain: search
notes: This world is fictional, set some decades in the future.
state: state-454259d0a1fa.json
tools:
  web_search:
    description: Search for pages, with one query or several.
    input_schema:
      type: object
      properties:
        query:
          type: string
        queries:
          type: array
          items:
            type: string
      required: []
  web_extractor:
    description: Read a page.
    input_schema:
      type: object
      properties:
        url:
          type: string
      required: [url]
  dict_memory:
    description: Keep notes under keys.
    input_schema:
      type: object
      properties:
        operation:
          enum: [add, update, retrieve, remove]
        key:
          type: string
        value:
          type: string
      required: [operation, key]
declared: true
