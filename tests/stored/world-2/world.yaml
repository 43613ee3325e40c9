# Made by nextstate, and yours to correct. docs/world.md explains every key.
format: 1
domain: mcp
recordings: recordings-d3a3c1de0ae8.parquet
servers:
  york:
    info:
      name: hire
      title: Bike hire
      version: '3'
    instructions: Look a bike up before renting it.
    capabilities: [completions, prompts, resources, tools]
    tools: [rent_bike, get_bike, list_bikes, find_manual, show_bell, get_place]
    resources:
    - uri: hire://manuals/B1
      name: B1 manual
      mimeType: text/plain
    resourceTemplates:
    - uriTemplate: hire://manuals/{id}
      name: Manuals
    prompts:
    - name: greet
      arguments:
      - name: who
        required: true
tools:
  mcp__york__completion/complete:
    effect: read
    annotations:
      readOnlyHint: true
  mcp__york__find_manual:
    effect: read
    input_schema:
      type: object
      properties:
        bike_id:
          type: string
      required: [bike_id]
    annotations:
      readOnlyHint: true
  mcp__york__get_bike:
    effect: read
    arguments: [bike_id]
    records:
      bike: bikes[args.bike_id]
    shows:
      bike:
        collection: bikes
        at: [structured]
    fails:
    - when: missing(bike)
      reply: f'Bike {args.bike_id} not found'
      example: Bike B77 not found
    reply: "{'text': f'Bike {args.bike_id} is free.', 'structured': bike}"
    style: text parts
    reply_schema:
      type: object
      properties:
        text:
          type: string
        structured:
          type: object
          properties:
            bike_id:
              type: string
            status:
              type: string
            dock:
              type: string
          required: [bike_id, status, dock]
      required: [text, structured]
    input_schema:
      type: object
      properties:
        bike_id:
          type: string
      required: [bike_id]
    output_schema:
      type: object
      properties:
        bike_id:
          type: string
        status:
          type: string
        dock:
          type: string
      required: [bike_id, status, dock]
  mcp__york__get_place:
    effect: read
    input_schema:
      type: object
      properties: {}
      required: []
    annotations:
      readOnlyHint: true
  mcp__york__list_bikes:
    effect: write
    changes:
    - collection: bikes
      forget: [(existence), status, dock]
    input_schema:
      type: object
      properties:
        dock:
          type: string
      required: [dock]
  mcp__york__prompts/get:
    effect: read
    annotations:
      readOnlyHint: true
  mcp__york__rent_bike:
    effect: write
    changes:
    - collection: bikes
      forget: [(existence), status, dock]
    structured: reply
    style: json
    reply_schema:
      type: object
      properties:
        bike_id:
          type: string
        status:
          type: string
        dock:
          type: string
      required: [bike_id, status, dock]
    title: Rent a bike
    input_schema:
      type: object
      properties:
        bike_id:
          type: string
      required: [bike_id]
    output_schema:
      type: object
      properties:
        bike_id:
          type: string
        status:
          type: string
        dock:
          type: string
      required: [bike_id, status, dock]
  mcp__york__resources/read:
    effect: read
    annotations:
      readOnlyHint: true
  mcp__york__show_bell:
    effect: read
    arguments: []
    style: text parts
    reply_schema:
      type: object
      properties:
        blocks:
          type: array
          items:
            type: object
            properties:
              type:
                type: string
              text:
                type: string
              mimeType:
                type: string
              data:
                type: string
              annotations:
                type: object
                properties:
                  audience:
                    type: array
                    items:
                      type: string
                required: [audience]
              resource:
                type: object
                properties:
                  uri:
                    type: string
                  blob:
                    type: string
                required: [uri, blob]
            required: [type]
      required: [blocks]
    input_schema:
      type: object
      properties: {}
      required: []
protocol_errors:
  Bike * not found: -32603
collections:
  bikes:
    key: [bike_id]
    fields:
      bike_id: string
      status: string
      dock: string
