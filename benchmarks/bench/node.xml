<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="2.0" modelName="node" guid="{node}" numberOfEventIndicators="0">
  <CoSimulation modelIdentifier="node" canHandleVariableCommunicationStepSize="true"/>
  <ModelVariables>
    <ScalarVariable name="u1" valueReference="0" causality="input"><Real start="0"/></ScalarVariable>
    <ScalarVariable name="u2" valueReference="1" causality="input"><Real start="0"/></ScalarVariable>
    <ScalarVariable name="y1" valueReference="2" causality="output" initial="exact"><Real start="0"/></ScalarVariable>
    <ScalarVariable name="y2" valueReference="3" causality="output"><Real/></ScalarVariable>
  </ModelVariables>
  <ModelStructure>
    <Outputs>
      <Unknown index="3" dependencies=""/>
      <Unknown index="4" dependencies=""/>
    </Outputs>
    <InitialUnknowns>
      <Unknown index="4" dependencies=""/>
    </InitialUnknowns>
  </ModelStructure>
</fmiModelDescription>
